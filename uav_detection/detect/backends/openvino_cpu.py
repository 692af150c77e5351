"""The OpenVINO back end: the fastest on x86 CPUs, most of all on those with BF16 arithmetic."""

import logging
import sys
from types import ModuleType
from typing import Any

from numpy.typing import NDArray

from uav_detection.detect.backends import Absent, run_failure
from uav_detection.detect.backends.onnx_runtime import usable_cores
from uav_detection.detect.formats import NativeFormat
from uav_detection.detect.model_file import ModelFile
from uav_detection.errors import InputError

_log = logging.getLogger(__name__)

_TELEMETRY = "openvino_telemetry"


class OpenVino:
    """One compiled model. Unless `exact`, it computes in BF16 where the CPU can."""

    name = "openvino"

    def __init__(self, model: ModelFile, threads: int | None, *, exact: bool) -> None:
        self._path = model.path
        settings = {
            "INFERENCE_NUM_THREADS": threads or usable_cores(),
            "ENABLE_CPU_PINNING": False,  # Other nodes share the cores.
            "EXECUTION_MODE_HINT": "ACCURACY" if exact else "PERFORMANCE",
        }
        core = _import_offline().Core()
        try:
            self._request = core.compile_model(model.path, "CPU", settings).create_infer_request()
        except RuntimeError as error:
            raise InputError(f"OpenVINO cannot load it ({error})") from None

    def run(self, tensor: NDArray[Any]) -> list[NDArray[Any]]:
        """The graph's outputs. The input is read where it lies, without a copy."""
        try:
            return list(self._request.infer(tensor, share_inputs=True).values())
        except RuntimeError as error:
            raise run_failure(self._path, tensor, error) from None


def open_openvino(model: ModelFile, threads: int | None) -> OpenVino:
    """The fastest precision that agrees with ONNX Runtime. Ultralytics' boxes stay exact."""
    if isinstance(model.format, NativeFormat):
        runner = OpenVino(model, threads, exact=False)
        if not (fault := model.disagreement_with(runner)):
            return runner
        _log.info("trying FP32, because %s", fault)
    runner = OpenVino(model, threads, exact=True)
    if fault := model.disagreement_with(runner):
        raise InputError(fault)
    return runner


def _import_offline() -> ModuleType:
    """OpenVINO reports its import to its maker, unless its telemetry package fails to import."""
    loaded = sys.modules.get(_TELEMETRY)
    sys.modules[_TELEMETRY] = loaded  # type: ignore[assignment]
    try:
        import openvino
    except ModuleNotFoundError:
        raise Absent("openvino is not installed") from None
    finally:
        if loaded is None:
            del sys.modules[_TELEMETRY]
    return openvino
