"""The default back end on x86 CPUs."""

import platform
import subprocess
import sys

import numpy as np
import pytest

from uav_detection import Detector
from uav_detection.detect import installed_models
from uav_detection.detect.agreement import disagreement, known_input
from uav_detection.detect.backends import openvino_cpu
from uav_detection.detect.model_file import open_model
from uav_detection.errors import InputError

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="OpenVINO is for x86 only")


@pytest.mark.parametrize("name", installed_models())
def test_boxes_far_from_the_origin_match_onnx_runtime(name):
    """BF16 has eight bits, which must never round a coordinate."""
    bgr = np.full((256, 2048, 3), 100, np.uint8)
    people = known_input()[:256]
    bgr[: len(people), -people.shape[1] :] = people
    model = open_model(name)
    expected, actual = (
        model.format.candidates(runner.run(bgr[None]), 0.0)
        for runner in (model.reference, openvino_cpu.OpenVino(model, None, exact=False))
    )
    assert expected.best_first().xyxy[0, 0] > 1024
    assert disagreement(expected, actual, "fp16") is None


def test_it_is_the_default_and_its_usage_reports_never_load(tmp_path):
    (tmp_path / "openvino_telemetry.py").write_text("raise SystemExit('telemetry was loaded')")
    script = "from uav_detection import Detector; print(Detector().backend)"
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert (result.stdout, result.stderr) == ("openvino\n", "")


@pytest.mark.parametrize(
    ("blind", "backend"), [({False}, "openvino"), ({False, True}, "onnxruntime")]
)
def test_a_precision_that_finds_nobody_is_not_used(monkeypatch, blind, backend):
    class Blinded(openvino_cpu.OpenVino):
        def __init__(self, model, threads, *, exact):
            super().__init__(model, threads, exact=exact)
            self.gain = exact not in blind

        def run(self, tensor):
            boxes, scores = super().run(tensor)
            return [boxes, scores * self.gain]

    monkeypatch.setattr(openvino_cpu, "OpenVino", Blinded)
    detector = Detector()
    assert detector.backend == backend
    assert len(detector(known_input()))


def test_without_the_package_onnx_runtime_takes_over_quietly(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "openvino", None)
    assert Detector().backend == "onnxruntime"
    assert "not using" not in caplog.text
    with pytest.raises(InputError, match="openvino is not installed"):
        Detector(backend="openvino")
