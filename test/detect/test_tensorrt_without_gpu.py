"""The TensorRT back end's logic, against the real lean and CUDA bindings but with no GPU."""

import gc
from types import SimpleNamespace

import numpy as np
import pytest
from made_up_models import blob_model, constant_model, scene

from uav_detection import Detector
from uav_detection.cli import engine as engine_command
from uav_detection.detect.backends import engine_build, engine_cache, gpu
from uav_detection.errors import InputError

lean = pytest.importorskip("tensorrt_lean_bindings")
stand_ins = pytest.importorskip("gpu_stand_ins")


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """A made-up GPU. `builds` lists the engines built, and those in `blind` output zeros."""
    machine = SimpleNamespace(cuda=stand_ins.HostCuda(), builds=[], blind=set(), unloadable=0)

    def build(trt, model, *, fp32=False):
        machine.builds.append("fp32" if fp32 else "fp16")
        return f"{machine.builds[-1]} {model.path}".encode()

    def load(serialised):
        if machine.unloadable:
            machine.unloadable -= 1
            return None
        precision, path = serialised.decode().split(" ", 1)
        spoil = np.zeros_like if precision in machine.blind else np.asarray
        return stand_ins.OnnxEngine(lean, machine.cuda, path, spoil)

    machine.trt = stand_ins.StandInTensorRt(lean, load)
    monkeypatch.setattr(engine_cache, "load_gpu", lambda: gpu.Gpu(machine.trt, machine.cuda))
    monkeypatch.setattr(engine_build, "build_engine", build)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return machine


@pytest.fixture
def blobs(tmp_path):
    return blob_model(tmp_path / "blobs.onnx", tile_px=512)


@pytest.fixture
def person(tmp_path):
    return constant_model(tmp_path / "person.onnx", [[10, 20, 30, 60]], [[0.8]])


def assert_follows_changing_frames(detector):
    sizes = [(500, 300)] * 3 + [(200, 450)] * 3 + [(1280, 720), (500, 300)]
    for step, (width, height) in enumerate(sizes):
        box = [width - 30 - step, height - 40, width - step, height]
        assert detector(scene(width, height, box)).xyxy.tolist() == [box]


def test_auto_takes_tensorrt_and_replays_a_graph_while_the_shape_holds(machine, blobs):
    detector = Detector(blobs)
    assert (detector.backend, detector.passed_over) == ("tensorrt", {})
    assert_follows_changing_frames(detector)

    for _ in range(2):
        detector(scene(500, 300))
    machine.cuda.calls.clear()
    detector(scene(500, 300))
    assert machine.cuda.calls == ["cudaGraphLaunch", "cudaStreamSynchronize"]


@pytest.mark.parametrize("call", ["cudaStreamEndCapture", "cudaGraphInstantiate"])
def test_plain_execution_takes_over_when_no_graph_can_be_made(machine, blobs, call):
    machine.cuda.failing.add(call)
    assert_follows_changing_frames(Detector(blobs, backend="tensorrt"))
    assert machine.cuda.calls.count("cudaStreamBeginCapture") == 1
    assert "cudaGraphLaunch" not in machine.cuda.calls


def test_a_gpu_fault_in_flight_is_an_error_and_not_an_empty_frame(machine, person):
    detector = Detector(person)
    machine.cuda.failing.add("cudaStreamSynchronize")
    with pytest.raises(InputError, match="cudaStreamSynchronize failed"):
        detector(scene(200, 200))


def test_dropping_the_detector_frees_the_gpu(machine, person):
    detector = Detector(person)
    assert len(machine.cuda.memory) == 6
    del detector
    gc.collect()
    assert not machine.cuda.memory
    assert not machine.cuda.handles


def test_the_engine_command_builds_what_flight_then_loads(machine, person, capsys):
    engine_command.command(str(person))
    (file,) = engine_cache.cache_folder().iterdir()
    assert f"Built {file}" in capsys.readouterr().out
    assert Detector(person).backend == "tensorrt"
    assert machine.builds == ["fp16"]


@pytest.mark.parametrize("change", ["model", "version", "gpu", "cut short", "empty", "refused"])
def test_a_stale_or_truncated_engine_is_rebuilt(machine, person, change):
    Detector(person)
    (file,) = engine_cache.cache_folder().iterdir()
    if change == "model":
        constant_model(person, [[10, 20, 30, 60]], [[0.7]])
    elif change == "version":
        machine.trt.__version__ = "10.3.0"
    elif change == "gpu":
        machine.cuda.name = b"Another GPU"
    elif change == "refused":
        machine.unloadable = 1
    else:
        file.write_bytes(file.read_bytes()[: -5 if change == "cut short" else 0])
    for _ in range(2):
        assert len(Detector(person, backend="tensorrt")(scene(200, 200))) == 1
        assert machine.builds == ["fp16", "fp16"]


def test_an_fp16_engine_that_detects_nothing_gives_way_to_fp32(machine, person):
    machine.blind = {"fp16"}
    assert len(Detector(person, backend="tensorrt")(scene(200, 200))) == 1
    assert machine.builds == ["fp16", "fp32"]


def test_an_engine_that_detects_nothing_is_neither_used_nor_kept(machine, person, caplog):
    machine.blind = {"fp16", "fp32"}
    with pytest.raises(InputError, match=r"tensorrt back end .* disagrees with ONNX Runtime"):
        Detector(person, backend="tensorrt")
    detector = Detector(person)
    assert detector.backend.startswith(("onnxruntime", "openvino"))
    assert "scores 0 where the original scores 0.8" in detector.passed_over["tensorrt"]
    assert "not using tensorrt" in caplog.text
    assert not engine_cache.cache_folder().exists()


def test_an_unwritable_cache_stops_the_engine_command_but_not_a_flight(machine, person, tmp_path):
    (tmp_path / "cache").touch()
    assert Detector(person).backend == "tensorrt"
    with pytest.raises(OSError, match="cache"):
        engine_command.command(str(person))


def test_tensorrt_asked_for_by_name_never_falls_back(monkeypatch, person):
    monkeypatch.setenv(gpu.MODULE_VARIABLE, "no_such_tensorrt")
    with pytest.raises(InputError, match="no_such_tensorrt cannot be imported"):
        Detector(person, backend="tensorrt")
    assert "cannot be imported" in Detector(person).passed_over["tensorrt"]


@pytest.mark.skipif(not stand_ins.NO_DRIVER, reason="this machine has a CUDA driver")
def test_tensorrt_without_a_driver_names_the_cause(monkeypatch):
    monkeypatch.setenv(gpu.MODULE_VARIABLE, lean.__name__)
    with pytest.raises(gpu.Absent, match=r"no GPU .*cudaErrorInsufficientDriver"):
        gpu.load_gpu()
