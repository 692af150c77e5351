"""`uav-train export`: writes the ONNX file that the detector runs."""

from pathlib import Path
from typing import Annotated

import typer

from uav_detection.errors import InputError


def command(
    checkpoint: Annotated[str, typer.Argument(help="A .safetensors file, or a shipped model.")],
    out: Annotated[
        Path | None, typer.Option(help="The ONNX file; by default NAME-PRECISION.onnx, here.")
    ] = None,
    precision: Annotated[str, typer.Option(help="fp32, fp16 or int8.")] = "fp32",
    data: Annotated[
        Path | None, typer.Option(help="Training pictures, on which INT8 is calibrated.")
    ] = None,
    engine: Annotated[
        bool | None,
        typer.Option(help="Build a TensorRT engine too; by default, where there is a GPU for it."),
    ] = None,
) -> None:
    """Export a checkpoint to ONNX, check it against torch, and build its engine."""
    from uav_detection.detect.backends import Absent
    from uav_detection.detect.backends.engine_cache import prepare_engine
    from uav_detection.detect.model_file import open_model
    from uav_training.checkpoint import load_network
    from uav_training.export import export_onnx
    from uav_training.export.samples import training_pictures
    from uav_training.export.weights import find_weights

    precision = precision.lower()
    if out and out.suffix.lower() != ".onnx":
        raise InputError(f"--out must name an .onnx file, not {out}")
    network = load_network(find_weights(checkpoint))
    out = out or Path(f"{Path(network.recipe.name).name}-{precision}.onnx")
    export_onnx(network, out, precision, training_pictures(data) if data else ())
    print(f"Wrote {out} ({precision}, {out.stat().st_size / 1e6:.1f} MB), checked against torch.")
    if engine is not False:
        try:
            print(f"Built and checked {prepare_engine(open_model(out)).path}")
        except Absent as error:
            if engine:
                raise
            print(f"No TensorRT engine was built: {error}.")
