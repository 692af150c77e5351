"""Opens an ONNX file and works out which format it has."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uav_detection.detect.agreement import disagreement, known_input
from uav_detection.detect.backends import Backend
from uav_detection.detect.backends.onnx_runtime import OnnxRuntime
from uav_detection.detect.boxes import Boxes
from uav_detection.detect.catalogue import find_model
from uav_detection.detect.formats import ModelFormat, NativeFormat
from uav_detection.detect.model_info import METADATA_KEY, MIN_INPUT_PX, ModelInfo
from uav_detection.detect.tiling import plan_tiles
from uav_detection.detect.ultralytics_format import UltralyticsFormat
from uav_detection.errors import InputError


@dataclass(frozen=True)
class ModelFile:
    """A model that is known to run, with the CPU session that other back ends are checked by."""

    path: Path
    format: ModelFormat
    reference: OnnxRuntime

    def disagreement_with(self, runner: Backend) -> str | None:
        """How another back end's boxes on a known picture differ beyond rounding, or None."""
        tensor, expected = self._known_answer
        actual = self.format.candidates(runner.run(tensor), 0.0)
        precision = "int8" if self.format.info.precision == "int8" else "fp16"
        fault = disagreement(expected, actual, precision)
        return fault and f"it disagrees with ONNX Runtime on a known picture: {fault}"

    @cached_property
    def _known_answer(self) -> tuple[NDArray[Any], Boxes]:
        """The known picture as an input, and the reference's boxes on it."""
        bgr = known_input()
        tile = plan_tiles(bgr.shape[1], bgr.shape[0], 1, self.format.rule)[0]
        tensor = self.format.encode(bgr, tile)
        return tensor, self.format.candidates(self.reference.run(tensor), 0.0)


def open_model(model: str | Path, threads: int | None = None) -> ModelFile:
    """Open an installed model or an ONNX file, and try it once so that faults show at the start."""
    path = find_model(model)
    runtime = OnnxRuntime(path, threads)
    if METADATA_KEY not in runtime.metadata:
        return ModelFile(path, UltralyticsFormat(path, runtime), runtime)

    info = ModelInfo.parse(runtime.metadata[METADATA_KEY], str(path))
    outputs = runtime.run(np.zeros((1, MIN_INPUT_PX, MIN_INPUT_PX, 3), np.uint8))
    shapes = [list(output.shape) for output in outputs]
    cells, classes = outputs[0].size // 4, len(info.class_names)
    if shapes != [[1, cells, 4], [1, cells, classes]]:
        raise InputError(
            f"{path} gives outputs of shapes {shapes}: expected boxes [1, K, 4] and scores "
            f"[1, K, {classes}], one for each of its class names"
        )
    if any(np.isnan(output).any() for output in outputs):
        raise InputError(f"{path} gives outputs that are not numbers: its weights are damaged")
    return ModelFile(path, NativeFormat(info), runtime)
