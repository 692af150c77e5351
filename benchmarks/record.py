"""What every benchmark shares: where the data is, and how results are kept."""

import json
import os
import platform
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
RESULTS_DIR = ROOT / "benchmarks" / "results"

_PACKAGES = (
    "numpy",
    "opencv-python",
    "opencv-python-headless",
    "onnxruntime",
    "openvino",
    "tensorrt",
    "torch",
    "ultralytics",
    "sahi",
)


def data_dir() -> Path:
    """The folder of real images and logs: $UAV_DETECTION_DATA, or ../shared/data."""
    folder = Path(os.environ.get("UAV_DETECTION_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        sys.exit(f"error: there is no data folder {folder}: set UAV_DETECTION_DATA")
    return folder


def percentiles_ms(durations_s: Sequence[float]) -> dict[str, float]:
    """The median, 95th and 99th percentile of some durations, and how many there were."""
    p50, p95, p99 = (np.percentile(durations_s, [50, 95, 99]) * 1e3).round(2).tolist()
    return {"p50_ms": p50, "p95_ms": p95, "p99_ms": p99, "runs": len(durations_s)}


def save(name: str, results: dict[str, Any]) -> Path:
    """Write results/NAME.json as {"hardware", "versions", "results"}.

    To put speed figures on the performance page, give `results` a key "speed": a list of tables,
    each {"title": str, "method": str, "columns": [str], "rows": [[str or number]]}.
    """
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    path = RESULTS_DIR / f"{name}.json"
    path.parent.mkdir(exist_ok=True)
    record = {"hardware": _hardware(), "versions": versions, "results": results}
    path.write_text(json.dumps(record, indent=1) + "\n")
    return path


def load(name: str) -> dict[str, Any]:
    """What `save` wrote."""
    return json.loads((RESULTS_DIR / f"{name}.json").read_text())


def _hardware() -> dict[str, Any]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "cpu": names[0] if names else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30),
    }
