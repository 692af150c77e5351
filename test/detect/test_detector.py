"""Scaling, model files and bad input, through the Detector."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from made_up_models import blob_model, constant_model, describe, save_model, scene

from uav_detection import Detector
from uav_detection.detect import ModelInfo
from uav_detection.detect.model_info import METADATA_KEY
from uav_detection.errors import InputError


@pytest.fixture(scope="module")
def blobs(tmp_path_factory):
    return Detector(
        blob_model(tmp_path_factory.mktemp("model") / "blobs.onnx"), backend="onnxruntime"
    )


@pytest.mark.parametrize("size", [(1280, 720), (720, 1280), (1001, 333), (64, 50)])
@pytest.mark.parametrize("scale", [1, 0.5, 0.3, 1.7])
def test_corner_targets_map_back_to_a_non_square_image(blobs, size, scale):
    width, height = size
    targets = [(0, 0, 20, 20), (width - 24, height - 20, width, height)]
    found = blobs(scene(width, height, *targets), scale=scale)
    assert found.labels == ["person"] * 2
    np.testing.assert_allclose(sorted(found.xyxy.tolist()), targets, atol=0.6 / min(scale, 1))


@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (9000, 2)])
def test_degenerate_shapes_work(blobs, size):
    assert len(blobs(scene(*size), scale=0.4)) == 0


def test_views_grey_and_alpha_images_work_and_are_left_unchanged(blobs):
    image = scene(256, 128, (10, 20, 40, 60))
    image.flags.writeable = False
    with_alpha = np.dstack([image, np.full((128, 256), 255, np.uint8)])
    for variant in (image, with_alpha, with_alpha[..., :3], np.asfortranarray(image)):
        assert blobs(variant).xyxy.tolist() == [[10, 20, 40, 60]]
        assert blobs(variant[:100, :200]).xyxy.tolist() == [[10, 20, 40, 60]]
    assert blobs(image[:, ::-1], scale=0.5).xyxy.tolist() == [[216, 20, 246, 60]]
    assert len(blobs(image[..., 2])) == 0


def test_calls_from_several_threads_keep_their_own_results(blobs):
    targets = [[n, n, n + 20, n + 30] for n in range(16)]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda target: blobs(scene(200, 200, target)).xyxy[0].tolist(), targets)
    assert list(found) == targets


def test_scale_follows_ground_resolution_or_else_the_models_default():
    info = ModelInfo(
        name="m",
        class_names=["person"],
        default_long_side_px=2000,
        min_default_scale=0.4,
        max_default_scale=1,
    )
    assert [info.scale_for(*size) for size in [(4000, 3000), (1920, 1080), (3000, 9000)]] == [
        0.5,
        1,
        0.4,
    ]
    assert [info.scale_for(4000, 3000, gsd) for gsd in (0.025, 0.0255, 0.05, 1e308)] == [
        0.5,
        0.5,
        1,
        2,
    ]
    for gsd in np.geomspace(0.001, 0.1, 50):
        assert 1.7 / gsd * info.scale_for(640, 480, gsd) == pytest.approx(34, rel=0.045)


def test_ground_resolution_brings_a_person_to_the_size_that_the_model_knows(blobs):
    person = (400, 300, 570, 370)  # 1.7 m at 1 cm a pixel: more than this model can box unscaled
    np.testing.assert_allclose(
        blobs(scene(1600, 900, person), gsd_m_per_px=0.01).xyxy, [person], atol=4
    )


@pytest.mark.parametrize("count", [1, 10])
def test_models_with_any_class_count_work(tmp_path, count):
    names = [f"class {index}" for index in range(count)]
    boxes = [[12 * index, 0, 12 * index + 10, 10] for index in range(count)]
    scores = np.diag(np.linspace(0.9, 0.5, count))
    detector = Detector(constant_model(tmp_path / "m.onnx", boxes, scores, class_names=names))
    found = detector(scene(300, 200))
    assert (found.labels, found.xyxy.tolist()) == (names, boxes)


def test_an_object_has_one_label_at_the_working_score_and_its_second_guess_below(tmp_path):
    boxes, scores = [[10, 10, 50, 30], [11, 10, 50, 30]], [[0.7, 0.4], [0.2, 0.6]]
    detector = Detector(
        constant_model(tmp_path / "m.onnx", boxes, scores, class_names=["car", "van"])
    )
    assert detector(scene(200, 200)).labels == ["car"]
    assert detector(scene(200, 200), min_score=0.01).labels == ["car", "van"]
    detector.min_score = 0.8
    assert len(detector(scene(200, 200))) == 0


def test_a_large_box_does_not_swallow_a_small_one_of_its_class(tmp_path):
    boxes = [[0, 0, 100, 100], [2, 0, 100, 100], [40, 40, 55, 60]]
    detector = Detector(constant_model(tmp_path / "m.onnx", boxes, [[0.9], [0.8], [0.5]]))
    assert detector(scene(200, 200)).xyxy.tolist() == [boxes[0], boxes[2]]


def test_boxes_are_clipped_to_the_image_and_those_in_the_padding_dropped(tmp_path):
    boxes = [[-5, 90, 20, 110], [105, 10, 120, 30]]
    detector = Detector(constant_model(tmp_path / "m.onnx", boxes, [[0.9], [0.9]]))
    assert detector(scene(100, 100)).xyxy.tolist() == [[0, 90, 20, 100]]


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (None, {}, "not NoneType"),
        (np.zeros((9, 9, 3), np.float32), {}, "must be uint8"),
        (np.zeros((3, 9, 9), np.uint8), {}, r"\[3, 9, 9\]"),
        (np.zeros((0, 9, 3), np.uint8), {}, "is empty"),
        (np.broadcast_to(np.uint8(0), (13_000, 13_000, 3)), {}, "160 megapixels"),
        (np.zeros((1, 70_000, 3), np.uint8), {}, "65,535"),
        (scene(9, 9), {"gsd_m_per_px": 0}, "metres per pixel"),
        (scene(9, 9), {"gsd_m_per_px": float("nan")}, "metres per pixel"),
        (scene(9, 9), {"min_score": 30}, "between 0 and 1"),
        (scene(9, 9), {"scale": -1}, "scale"),
        (scene(9, 9), {"scale": 1e300}, "scale"),
    ],
)
def test_bad_input_is_refused_with_its_cause(blobs, image, options, message):
    with pytest.raises(InputError, match=message):
        blobs(image, **options)


def test_a_missing_or_malformed_model_is_refused_with_its_cause(tmp_path):
    path = tmp_path / "model.onnx"

    def refused(message, **options):
        with pytest.raises(InputError, match=message):
            Detector(path, **options)

    refused("there is no model")
    whole = blob_model(path).read_bytes()
    refused("there is no back end 'npu'", backend="npu")
    for damaged in (b"", whole[:500], b"version https://git-lfs"):
        path.write_bytes(damaged)
        refused("not an ONNX model")
    constant_model(path, [[0, 0, 9, 9]], [[0.5, 0.5]])
    refused(r"shapes \[\[1, 1, 4\], \[1, 1, 2\]\]")
    constant_model(
        path, [[0, 0, 9, 9]], [[1]], {METADATA_KEY: json.dumps({"format_version": 3, "new": 1})}
    )
    refused("model format 3.* update uav_detection")
    constant_model(path, [[0, 0, 9, 9]], [[1]], {METADATA_KEY: '{"name": "m"}'})
    refused("damaged metadata .*class_names")
    save_model(path, "g (float[1, 8] x) => (float[1, 8] y) { y = Relu(x) }")
    refused(r"takes tensor\(float\) \[1, 8\]")
    save_model(path, "g (float[1, 8] x) => (float[1, 8] y) { y = Relu(x) }", {}, describe())
    refused("failed on a uint8 input")
    constant_model(path, [[0, 0, 9, 9]], [[np.nan]])
    refused("not numbers")


def test_importing_the_package_loads_nothing_heavy_and_turns_telemetry_off():
    code = (
        "import os, sys; os.environ.pop('ORT_DISABLE_TELEMETRY', 0)\n"
        "import uav_detection.detect.model_info\n"
        "assert not {'numpy', 'cv2', 'onnxruntime'} & set(sys.modules)\n"
        "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'\n"
        "from uav_detection import Detector\n"
        "assert not {'torch', 'onnx', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_callers_arithmetic_is_left_as_it_was(tmp_path):
    """Some ONNX Runtime options make the calling thread flush tiny numbers to zero for good."""
    Detector(blob_model(tmp_path / "blobs.onnx"))(np.zeros((64, 64, 3), np.uint8))
    assert float(np.uint32(257).view(np.float32)) > 0
