"""Keeps checked TensorRT engines on disk, and rebuilds any that is stale, damaged or wrong."""

import hashlib
import logging
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from uav_detection.detect.backends import Backend
from uav_detection.detect.backends.gpu import Gpu, GpuError, load_gpu
from uav_detection.detect.model_file import ModelFile

_log = logging.getLogger(__name__)

_BUILD_VERSION = 1
"""Part of each engine's key. Raise it when the build or the file's layout changes."""
_DIGEST_BYTES = 32


@dataclass(frozen=True)
class Engine:
    """A running engine that has just agreed with ONNX Runtime."""

    runner: Backend
    path: Path
    built: bool
    """It was built now, and not taken from the cache."""


def cache_folder() -> Path:
    """Where engines are kept."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "uav_detection/engines")


def prepare_engine(model: ModelFile, *, rebuild: bool = False, must_save: bool = True) -> Engine:
    """Load the model's engine for this GPU, or build it. Either way it is checked first."""
    gpu = load_gpu()
    key = hashlib.sha256(model.path.read_bytes() + f"{gpu.identity} {_BUILD_VERSION}".encode())
    path = cache_folder() / f"{model.path.stem}-{key.hexdigest()[:16]}.engine"
    if path.exists() and not rebuild:
        try:
            return Engine(_start_checked(gpu, _read(path), model), path, built=False)
        except (GpuError, OSError) as error:
            _log.warning("rebuilding %s: %s", path, error)

    _log.warning("building %s for %s; this takes minutes, once", model.path.name, gpu.identity)
    engine, runner = _build(gpu, model)
    try:
        _write(path, engine)
    except OSError as error:
        if must_save:
            raise
        _log.warning("the engine cannot be kept, and will be built at every start: %s", error)
    return Engine(runner, path, built=True)


def _build(gpu: Gpu, model: ModelFile) -> tuple[bytes, Backend]:
    from uav_detection.detect.backends.engine_build import build_engine

    try:
        engine = build_engine(gpu.trt, model)
        return engine, _start_checked(gpu, engine, model)
    except GpuError as error:
        if model.format.info.precision != "fp32":
            raise
        # Some networks overflow in FP16. A slower engine still beats the CPU.
        _log.warning("trying FP32, because FP16 failed: %s", error)
    engine = build_engine(gpu.trt, model, fp32=True)
    return engine, _start_checked(gpu, engine, model)


def _start_checked(gpu: Gpu, engine: bytes, model: ModelFile) -> Backend:
    from uav_detection.detect.backends.tensorrt_runner import TensorRt

    runner = TensorRt(gpu, engine, model)
    for _ in ("plain execution", "the CUDA graph"):
        if fault := model.disagreement_with(runner):
            raise GpuError(fault)
    return runner


def _read(path: Path) -> bytes:
    """The file ends in its own checksum: TensorRT trusts an engine, and may crash on a bad one."""
    data = path.read_bytes()
    engine, digest = data[:-_DIGEST_BYTES], data[-_DIGEST_BYTES:]
    if hashlib.sha256(engine).digest() != digest:
        raise GpuError("the file is damaged or cut short")
    return engine


def _write(path: Path, engine: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / path.name
        draft.write_bytes(engine + hashlib.sha256(engine).digest())
        draft.replace(path)
