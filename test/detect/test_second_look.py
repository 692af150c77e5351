"""Doubtful boxes are judged again in three turned views."""

import json
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from made_up_models import blob_model, constant_model, scene

from uav_detection import Detector
from uav_detection.detect import ModelInfo
from uav_detection.detect.model_info import METADATA_KEY
from uav_detection.detect.second_look import SHEET_SHAPE


def detector_of(score_of, inputs=None):
    """Its stand-in network boxes each red blob, with the score `score_of(width, height)`."""

    def run(tensor):
        if inputs is not None:
            inputs.append(tensor.shape[1:])
        red = (tensor[0, ..., 2] > 127).astype(np.uint8)
        xywh = cv2.connectedComponentsWithStats(red)[2][1:, :4].astype(np.float32)
        scores = np.float32([score_of(*size) for size in xywh[:, 2:]]).reshape(1, -1, 1)
        return np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])[None], scores

    info = ModelInfo(
        name="m", class_names=("person",), size_multiple_px=16, working_score=0.4, any_angle=True
    )
    return Detector.from_backend(info, SimpleNamespace(name="known", run=run))


def upright_or_square(width, height):
    return 0.6 if height >= width else 0.0


def test_what_is_seen_from_only_some_sides_falls_below_the_working_score():
    square, upright = [20, 20, 50, 50], [200, 100, 210, 140]
    detector, image = detector_of(upright_or_square), scene(300, 200, square, upright)
    assert detector(image, scale=1).xyxy.tolist() == [square]
    assert detector(image, scale=1, min_score=0.1).scores.tolist() == pytest.approx([0.6, 0.3])
    detector.second_look = False
    assert detector(image, scale=1).xyxy.tolist() == [square, upright]


def test_what_the_other_sides_show_better_rises_above_it():
    detector = detector_of(lambda width, height: 0.3 if height > width else 0.8)
    found = detector(scene(300, 200, (200, 100, 210, 140)), scale=1)
    assert found.scores.tolist() == pytest.approx([0.55])


def test_turned_views_map_back_anywhere_in_the_image_at_any_scale(tmp_path):
    detector = Detector(blob_model(tmp_path / "m.onnx", any_angle=True), backend="onnxruntime")
    rng = np.random.default_rng(0)
    for _ in range(60):
        scale = float(np.exp(rng.uniform(-1.5, 0.7)))
        size = (rng.uniform(12, 45, 2) / scale).astype(int)
        room = (rng.uniform(0, 200, 2) / scale).astype(int)
        corner = (rng.uniform(-0.3, 1.3, 2).clip(0, 1) * room).astype(int)
        target = [*corner, *(corner + size)]
        found = detector(scene(*(size + room), target), scale=scale)
        assert found.scores.tolist() == pytest.approx([0.9])
        np.testing.assert_allclose(found.xyxy[0], target, atol=1 / min(scale, 1))


def test_a_close_pair_stays_two_people():
    pair = [[100, 100, 112, 130], [114, 102, 126, 132]]
    found = detector_of(lambda *_: 0.5)(scene(300, 300, *pair), scale=1)
    np.testing.assert_allclose(found.xyxy, pair, atol=0.01)


def test_a_box_too_long_for_a_patch_keeps_its_score():
    found = detector_of(upright_or_square)(scene(300, 300, (100, 50, 130, 250)), scale=1)
    assert found.scores.tolist() == pytest.approx([0.6])


def test_a_crowd_adds_a_quarter_at_most_and_the_most_doubtful_come_first():
    inputs = []
    crowd = [(x, y, x + 20, y + 20) for x in range(0, 1200, 100) for y in range(0, 900, 100)]
    image = scene(1280, 960, *crowd, (1240, 920, 1250, 950))
    detector = detector_of(lambda w, h: 0.9 if w == h else 0.45 * (h > w), inputs)
    assert len(detector(image, scale=1)) == len(crowd)
    assert inputs == [image.shape, *[SHEET_SHAPE] * 4]
    inputs.clear()
    detector(scene(1280, 960), scale=1)
    assert inputs == [image.shape]


def test_a_lower_threshold_only_adds_boxes():
    rng = np.random.default_rng(1)
    places = [(x, y) for x in range(0, 600, 50) for y in range(0, 400, 50)]
    image = scene(640, 480, *[(*place, *(place + rng.integers(5, 40, 2))) for place in places])
    detector = detector_of(lambda width, height: (2 * width + height) / 120)
    every = detector(image, scale=1, min_score=0.01)
    for min_score in (0.2, 0.4, 0.7):
        some = detector(image, scale=1, min_score=min_score)
        assert some.xyxy.tolist() == every[every.scores >= min_score].xyxy.tolist()


def test_a_format_1_model_opens_and_keeps_its_single_look(tmp_path):
    metadata = {"format_version": 1, "name": "old", "class_names": ["person"]}
    path = constant_model(
        tmp_path / "m.onnx", [[9, 9, 30, 30]], [[0.35]], {METADATA_KEY: json.dumps(metadata)}
    )
    found = Detector(path, backend="onnxruntime")(scene(300, 300), scale=1)
    assert found.scores.tolist() == pytest.approx([0.35])
