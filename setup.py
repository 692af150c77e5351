"""Builds the package, both for pip and for colcon (ament_python)."""

from pathlib import Path

from setuptools import find_packages, setup

NAME = "uav_detection"
NODES = ("search", "station", "sim", "camera", "mavlink", "replay", "record")


def files_under(folder: Path) -> list[Path]:
    """Every file under `folder`, but for Python's own."""
    return [p for p in sorted(folder.rglob("*")) if p.is_file() and "__pycache__" not in p.parts]


setup(
    name=NAME,
    version="0.1.0",
    description="Find missing people in drone pictures, and say where they are",
    maintainer="The uav_detection project",
    license="Apache-2.0",
    python_requires=">=3.10",
    install_requires=Path("requirements.txt").read_text().splitlines(),
    extras_require={"test": ["pytest"]},  # tells colcon which test runner to use
    packages=[*find_packages(include=[NAME, f"{NAME}.*"]), f"{NAME}.models"],
    package_dir={f"{NAME}.models": "models"},
    package_data={
        NAME: [str(p.relative_to(NAME)) for p in files_under(Path(NAME)) if p.suffix != ".py"],
        f"{NAME}.models": ["*.onnx", "*.safetensors", "*.md"],
    },
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml", "resource/path.dsv"]),
        *(
            (f"share/{NAME}/{path.parent}", [str(path)])
            for folder in ("launch", "config")
            for path in files_under(Path(folder))
        ),
    ],
    entry_points={
        "console_scripts": [
            f"uav-detection = {NAME}.cli:main",
            *(f"{node}_node = {NAME}.nodes.{node}:main" for node in NODES),
        ]
    },
)
