"""Loads TensorRT and the CUDA runtime, and turns CUDA's status codes into exceptions."""

import os
import platform
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from uav_detection.detect.backends import Absent
from uav_detection.errors import InputError

MODULE_VARIABLE = "UAV_DETECTION_TENSORRT_MODULE"
"""Names a module with TensorRT's interface to use in its place, such as `tensorrt_rtx`."""


class GpuError(InputError):
    """CUDA or TensorRT is there, and failed."""


@dataclass(frozen=True)
class Gpu:
    """The first visible GPU. CUDA_VISIBLE_DEVICES chooses another."""

    trt: Any
    cudart: Any

    def call(self, function: str, *arguments: Any) -> Any:
        """Call a function of the CUDA runtime, and return its result if it has one."""
        status, *results = getattr(self.cudart, function)(*arguments)
        if status != self.cudart.cudaError_t.cudaSuccess:
            raise GpuError(f"{function} failed with {status.name}")
        return results[0] if results else None

    @property
    def identity(self) -> str:
        """Everything that an engine is tied to."""
        device = self.call("cudaGetDeviceProperties", 0)
        name = bytes(device.name).rstrip(b"\0").decode()
        return (
            f"{self.trt.__name__} {self.trt.__version__} on {name} "
            f"(sm{device.major}{device.minor}, {platform.machine()})"
        )


def load_gpu() -> Gpu:
    """The GPU and its libraries. Raises Absent, naming what is missing."""
    name = os.environ.get(MODULE_VARIABLE, "tensorrt")
    trt = _import(name, "JetPack includes it; elsewhere, pip install tensorrt")
    if name == "tensorrt" and int(trt.__version__.split(".")[0]) < 10:
        raise Absent(f"TensorRT {trt.__version__} is too old: 10 or newer is needed (JetPack 6.1)")
    gpu = Gpu(trt, _import("cuda.bindings.runtime", "pip install cuda-bindings for your CUDA"))
    try:
        gpu.call("cudaGetDeviceCount")
    except (GpuError, RuntimeError) as error:
        raise Absent(f"CUDA finds no GPU with a driver new enough for it ({error})") from None
    return gpu


def _import(name: str, remedy: str) -> Any:
    try:
        return import_module(name)
    except (ImportError, OSError) as error:
        raise Absent(f"{name} cannot be imported ({error}): {remedy}") from None
