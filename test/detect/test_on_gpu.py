"""Runs wherever there is a GPU. All but the first test need TensorRT too.

UAV_DETECTION_TENSORRT_MODULE=tensorrt_rtx_bindings runs them on TensorRT-RTX.
"""

from types import SimpleNamespace

import numpy as np
import pytest
from made_up_models import constant_model

from uav_detection import Detector
from uav_detection.detect import installed_models
from uav_detection.detect.agreement import known_input
from uav_detection.detect.backends import Absent
from uav_detection.detect.backends.engine_cache import prepare_engine
from uav_detection.detect.backends.gpu import Gpu, load_gpu
from uav_detection.detect.backends.tensorrt_runner import TensorRt
from uav_detection.detect.boxes import pairwise_iou
from uav_detection.detect.model_file import open_model

cudart = pytest.importorskip("cuda.bindings.runtime")
if cudart.cudaGetDeviceCount()[0] != cudart.cudaError_t.cudaSuccess:
    pytest.skip("there is no CUDA GPU", allow_module_level=True)


class EchoEngine:
    """All of TensorRT in one object. Its "network" copies the image's bytes to each output."""

    ERROR = 0

    def __init__(self, capturable):
        self.capturable, self.addresses, self.shape = capturable, {}, None

    def __call__(self, *_):
        return self

    Logger = Runtime = deserialize_cuda_engine = create_execution_context = property(lambda s: s)

    def nptype(self, _):
        return np.uint8

    def get_tensor_dtype(self, name):
        return name

    def get_tensor_shape(self, name):
        return self.shape

    def set_input_shape(self, name, shape):
        self.shape = shape
        return True

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return address % 256 == 0

    def execute_async_v3(self, stream):
        source, *targets = self.addresses.values()
        size, kind = int(np.prod(self.shape)), cudart.cudaMemcpyKind.cudaMemcpyDeviceToDevice
        results = [cudart.cudaMemcpyAsync(target, source, size, kind, stream) for target in targets]
        if not self.capturable:
            results.append(cudart.cudaStreamSynchronize(stream))
        return all(status == cudart.cudaError_t.cudaSuccess for (status,) in results)


@pytest.mark.parametrize("capturable", [True, False])
def test_pinned_buffers_and_graphs_carry_every_frame_on_real_cuda(tmp_path, capturable):
    model = open_model(constant_model(tmp_path / "model.onnx", [[0, 0, 9, 9]], [[1]]))
    runner = TensorRt(Gpu(EchoEngine(capturable), cudart), b"", model)
    rng = np.random.default_rng(0)
    for height, width in [(736, 1280), (2048, 2048), (128, 160)]:
        for _ in range(4):
            image = rng.integers(0, 256, (1, height, width, 3), np.uint8)
            assert all(np.array_equal(output, image) for output in runner.run(image))
        assert (runner.graph is not None) == capturable
    named = Gpu(SimpleNamespace(__name__="tensorrt", __version__="10"), cudart)
    assert "NVIDIA" in named.identity or "Orin" in named.identity


@pytest.fixture(scope="module")
def engines(tmp_path_factory):
    """An empty engine cache, where TensorRT exists."""
    try:
        load_gpu()
    except Absent as error:
        pytest.skip(str(error))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.mark.parametrize("name", installed_models())
def test_tensorrt_finds_what_onnx_runtime_finds_in_non_square_images(engines, name):
    on_gpu, on_cpu = Detector(name, backend="tensorrt"), Detector(name, backend="onnxruntime")
    for width, height in [(1280, 720), (720, 1280), (2600, 700)]:
        image = np.tile(known_input(), (6, 7, 1))[:height, :width]
        expected = on_cpu(image, scale=1, min_score=0.1)
        assert len(expected)
        for _ in range(3):
            found = on_gpu(image, scale=1, min_score=0.05)
            assert (pairwise_iou(expected.xyxy, found.xyxy).max(1) > 0.5).mean() > 0.97
            assert found.scores[0] == pytest.approx(expected.scores[0], abs=0.03)


def test_a_truncated_engine_is_rebuilt_and_detects_people(engines):
    model = open_model("rescue")
    path = prepare_engine(model).path
    assert not prepare_engine(model).built
    path.write_bytes(path.read_bytes()[:100_000])
    assert prepare_engine(model).built
    assert len(Detector("rescue", backend="tensorrt")(known_input())) >= 4
