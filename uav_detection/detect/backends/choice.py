"""Chooses a back end. Only `auto` ever moves on from one that fails."""

import logging
from collections.abc import Callable

from uav_detection.detect.backends import Absent, Backend
from uav_detection.detect.backends.engine_cache import prepare_engine
from uav_detection.detect.backends.onnx_runtime import OnnxRuntime
from uav_detection.detect.backends.openvino_cpu import open_openvino
from uav_detection.detect.model_file import ModelFile
from uav_detection.errors import InputError

_log = logging.getLogger(__name__)


def _tensorrt(model: ModelFile, threads: int | None) -> Backend:
    return prepare_engine(model, must_save=False).runner


# Fastest first.
_OPENERS: dict[str, Callable[[ModelFile, int | None], Backend]] = {
    "tensorrt": _tensorrt,
    "onnxruntime-cuda": lambda model, threads: OnnxRuntime(model.path, threads, cuda=True),
    "openvino": open_openvino,
    "onnxruntime": lambda model, threads: model.reference,
}
BACKENDS = ("auto", *_OPENERS)


def open_backend(
    model: ModelFile, name: str, threads: int | None
) -> tuple[Backend, dict[str, str]]:
    """The back end, and the reason for which `auto` passed over each faster one."""
    name = name.lower()
    if name not in BACKENDS:
        raise InputError(f"there is no back end '{name}': choose from {', '.join(BACKENDS)}")
    if name != "auto":
        try:
            return _OPENERS[name](model, threads), {}
        except InputError as error:
            raise InputError(f"the {name} back end cannot run {model.path.name}: {error}") from None
    passed_over = {}
    for candidate, opener in _OPENERS.items():
        try:
            backend = opener(model, threads)
            break
        except Exception as error:  # A broken GPU stack must not ground the search.
            passed_over[candidate] = str(error)
            if not isinstance(error, Absent):
                _log.warning("not using %s: %s", candidate, error)
    _log.info("running %s on %s", model.path.name, backend.name)
    return backend, passed_over
