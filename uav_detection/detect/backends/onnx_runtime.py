"""The ONNX Runtime back end: always there, and the reference for the others."""

import os
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from uav_detection.detect.backends import Absent, run_failure
from uav_detection.errors import InputError

CPU_PROVIDER = "CPUExecutionProvider"
CUDA_PROVIDER = "CUDAExecutionProvider"


def usable_cores() -> int:
    """The cores that this process may run on, which in a container are fewer than the host's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class OnnxRuntime:
    """One session, on the CPU or through the CUDA provider of onnxruntime-gpu."""

    def __init__(self, path: Path, threads: int | None = None, *, cuda: bool = False) -> None:
        import onnxruntime as ort

        self.name = "onnxruntime-cuda" if cuda else "onnxruntime"
        self._path = path
        provider = CUDA_PROVIDER if cuda else CPU_PROVIDER
        if provider not in ort.get_available_providers():
            raise Absent("onnxruntime-gpu is not installed")
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads or usable_cores()
        options.log_severity_level = 4  # Faults arrive as exceptions.
        # Workers spin between the layers of a frame, but leave the cores alone between frames.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # A memory pattern is one more block for each input shape, and shapes change with height.
        options.enable_mem_pattern = False
        try:
            self._session = ort.InferenceSession(path, options, [provider], enable_fallback=False)
        except Exception as error:  # Its exceptions share no narrower base.
            raise InputError(
                f"{path} is not an ONNX model that {self.name} can load; a checkpoint must be "
                f"exported first ({error})"
            ) from None
        if provider not in self._session.get_providers():
            raise Absent("onnxruntime-gpu found no usable GPU")
        self.inputs = self._session.get_inputs()
        if not self.inputs:
            raise InputError(f"{path} takes no image: it is not a detection model")
        self.output_names: list[str] = [output.name for output in self._session.get_outputs()]
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def run(self, tensor: NDArray[Any]) -> list[NDArray[Any]]:
        """The graph's outputs. The input is read where it lies, without a copy."""
        try:
            return self._session.run(self.output_names, {self.inputs[0].name: tensor})
        except Exception as error:
            raise run_failure(self._path, tensor, error) from None
