"""Scores equal pycocotools' and values worked out by hand."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from lively import lively_network
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from uav_detection.detect import Boxes, Detector, ModelInfo, installed_models
from uav_detection.detect.agreement import known_input
from uav_detection.errors import InputError
from uav_training.cli import eval as eval_command
from uav_training.data.readers import Dataset, Sample
from uav_training.evaluation import average_precision, predict, score_network
from uav_training.evaluation.grid import NMS_IOUS, grid_search
from uav_training.evaluation.matching import confusion_matrix, curves
from uav_training.evaluation.tta import detect_augmented, fuse

NAMES = ["person", "car", "bus"]


def sample(xyxy, class_ids=0, ignored=(), path=Path()):
    labels = Boxes.of(xyxy, 1, class_ids)
    return Sample(path, labels.xyxy, labels.class_ids, Boxes.of(ignored).xyxy, "scene")


def square(at, side=10):
    return [at, 0, at + side, side]


def random_case(seed):
    """Labels of two of the three classes, and boxes that miss, stray, repeat and mislabel them."""
    rng = np.random.default_rng(seed)
    samples, found = [], []
    for count in (0, 1, 40, 90, 300):
        corners = rng.uniform(0, 900, (count + 60, 2))
        xyxy = np.hstack([corners, corners + np.exp(rng.uniform(1.5, 5, (count + 60, 1)))])
        classes = rng.integers(2, size=len(xyxy))
        samples.append(
            sample(xyxy[:count], classes[:count], [[0, 0, 300, 250], [600, 500, 900, 700]])
        )
        picks = rng.integers(len(xyxy), size=0 if count == 1 else len(xyxy) + 50)
        noise = rng.normal(0, 0.07, (len(picks), 4)) * (xyxy[picks, 2:3] - xyxy[picks, :1])
        guesses = np.where(
            rng.random(len(picks)) < 0.1, rng.integers(3, size=len(picks)), classes[picks]
        )
        found.append(
            Boxes.of(xyxy[picks] + noise, rng.random(len(picks)), guesses, NAMES).best_first()
        )
    return Dataset(NAMES, samples), found


def pycocotools_evaluation(dataset, found):
    labels, results = [], []
    for image_id, (item, boxes) in enumerate(zip(dataset.samples, found, strict=True)):
        rows = [(box, c, 0) for box, c in zip(item.boxes_xyxy_px, item.class_ids, strict=True)]
        rows += [(box, c, 1) for box in item.ignored_xyxy_px for c in range(len(NAMES))]
        for (x, y, right, bottom), class_id, crowd in rows:
            bbox = [float(value) for value in (x, y, right - x, bottom - y)]
            ids = {"id": len(labels) + 1, "image_id": image_id, "category_id": int(class_id)}
            labels.append({**ids, "bbox": bbox, "area": bbox[2] * bbox[3], "iscrowd": crowd})
        for bbox, score, c in zip(boxes.xywh.tolist(), boxes.scores, boxes.class_ids, strict=True):
            results.append(
                {"image_id": image_id, "category_id": int(c), "bbox": bbox, "score": score}
            )
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": index} for index in range(len(found))],
        "categories": [{"id": index} for index in range(len(NAMES))],
        "annotations": labels,
    }
    truth.createIndex()
    evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
    evaluation.params.maxDets = [500]
    evaluation.evaluate()
    evaluation.accumulate()
    return evaluation.eval


@pytest.mark.parametrize("seed", [0, 1])
def test_map_and_recall_equal_pycocotools_with_ignored_regions_as_crowds(seed):
    dataset, found = random_case(seed)
    reference, ours = pycocotools_evaluation(dataset, found), average_precision(dataset, found)

    def expected(classes, size):
        precision = reference["precision"][:, :, classes, size, 0]
        return pytest.approx((100 * precision[0].mean(), 100 * precision.mean()), abs=0.01)

    assert 10 < ours.map50 < 90
    assert (ours.map50, ours.map50_95) == expected(slice(2), 0)
    assert ours.by_class == {"person": expected(0, 0), "car": expected(1, 0)}
    for index, size in enumerate(["small", "medium", "large"], 1):
        assert ours.by_size[size] == expected(slice(2), index)
    for index, curve in enumerate(curves(dataset, found)[1].values()):
        assert curve.at(0).recall == pytest.approx(reference["recall"][0, index, 0, 0])


def test_no_boxes_score_zero_and_no_labels_are_refused():
    assert average_precision(Dataset(NAMES, [sample([square(0)])]), [Boxes.of()]).map50 == 0
    with pytest.raises(InputError, match="no labelled object"):
        average_precision(Dataset(NAMES, [sample([])]), [Boxes.of([square(0)])])


def test_working_points_and_confusion_by_hand():
    labelled = sample(
        [square(0), square(20), square(40), square(60)], [0, 0, 0, 1], [square(200, 50)]
    )
    dataset = Dataset(NAMES, [labelled, sample([])])
    # Found, ignored, a repeat, found, a car called a bus, found.
    places, scores = [0, 210, 1, 20, 60, 40], [0.9, 0.85, 0.8, 0.7, 0.6, 0.5]
    found = [Boxes.of([square(at) for at in places], scores, [0, 0, 0, 0, 2, 0], NAMES), Boxes.of()]
    curve, _ = curves(dataset, found)

    point = curve.at(0.65)
    assert (point.found, point.false_alarms_per_image, point.recall) == (2, 0.5, 0.5)
    assert (point.precision, point.f1) == pytest.approx((2 / 3, 4 / 7))
    points = [curve.at_false_alarms(limit) for limit in (0, 0.5, 0.9, 1, 9)]
    assert [point.found for point in points] == [1, 2, 2, 3, 3]
    assert points[1].min_score == pytest.approx(0.7)
    assert curve.best_f1().f1 == pytest.approx(2 / 3)
    matrix = confusion_matrix(dataset, found, 0.55)
    assert matrix.tolist() == [[2, 0, 0, 1], [0, 0, 1, 0], [0, 0, 0, 0], [1, 0, 0, 0]]


class BrightRegion:
    """A back end that boxes what is white twice: exactly, and less surely 25% to the right."""

    name, calls = "made-up", 0

    def run(self, tensor):
        self.calls += 1
        x, y, width, height = cv2.boundingRect(np.uint8(tensor[0, ..., 0] > 127))
        boxes = [[x + shift, y, x + shift + width, y + height] for shift in (0, width / 4)]
        return np.float32([boxes]), np.float32([[[0.8], [0.42]]])


@pytest.fixture
def white_box(tmp_path):
    image = np.zeros((720, 1280, 3), np.uint8)
    image[100:180, 200:240] = 255
    cv2.imwrite(str(tmp_path / "a.png"), image)
    dataset = Dataset(["person"], [sample([[200, 100, 240, 180]], path=tmp_path / "a.png")])
    info = ModelInfo(name="m", class_names=["person"])
    return Detector.from_backend(info, BrightRegion()), image, dataset


def test_the_grid_finds_the_thresholds_that_drop_a_repeat_in_one_pass(white_box):
    detector, _, dataset = white_box
    points = grid_search(detector, dataset)
    assert (detector.runner.calls, detector.nms_iou) == (1, 0.5)
    assert {point.nms_iou for point in points} == set(NMS_IOUS)
    for point in points:  # The repeat overlaps by 0.6.
        if point.nms_iou != 0.6:
            kept = point.nms_iou > 0.6 and point.working.min_score < 0.42
            assert (point.working.false_alarms, point.map50) == (kept, pytest.approx(100))


def test_augmented_views_map_back_and_vote(white_box):
    detector, image, _ = white_box
    found = detect_augmented(detector, image, 1, 0.01)
    np.testing.assert_allclose(found.xyxy, [[200, 100, 240, 180]], atol=0.6)
    assert found.scores.tolist() == pytest.approx([0.8])

    fused = fuse([Boxes.of([square(0), square(50)], [0.9, 0.8]), Boxes.of([square(1)], 0.3)], 0.5)
    np.testing.assert_allclose(fused.xyxy, [square(0.25), square(50)])
    assert fused.scores.tolist() == pytest.approx([0.6, 0.4])


def test_scoring_a_network_caps_the_boxes_and_leaves_it_training(tmp_path):
    from uav_training.evaluation.torch_backend import network_detector

    network = lively_network("aerial", "deploy.max_default_scale=1")
    for output in network.head.outputs:
        output.bias.data[4:] = -3
    cv2.imwrite(str(path := tmp_path / "a.png"), known_input())
    (found,) = predict(network_detector(network), Dataset([], [sample([], path=path)]))
    assert len(found) == 500

    network.train().backbone.eval()
    dataset = Dataset(
        network.recipe.classes, [sample(found.xyxy[:9], found.class_ids[:9], path=path)]
    )
    assert score_network(network, dataset).map50_95 == pytest.approx(100)
    assert (network.training, network.neck.training, network.backbone.training) == (
        True,
        True,
        False,
    )


def test_the_command_scores_a_checkpoint_and_its_onnx_file_alike(shared_data, tmp_path, capsys):
    data = tmp_path / "data"
    for folder, suffix in (("images", "jpg"), ("annotations", "txt")):
        (data / folder).mkdir(parents=True)
        for source in sorted((shared_data / "visdrone/val" / folder).glob(f"*.{suffix}"))[::48]:
            (data / folder / source.name).symlink_to(source)
    weights = installed_models()["aerial"].with_suffix(".safetensors")
    eval_command.command(str(weights), data, json_file=tmp_path / "torch.json", tta=False)
    eval_command.command(
        "aerial",
        data,
        json_file=tmp_path / "onnx.json",
        backend="onnxruntime",
        plots=tmp_path,
        grid=True,
    )
    by_torch, by_onnx = (
        json.loads((tmp_path / f"{n}.json").read_text()) for n in ("torch", "onnx")
    )

    assert by_onnx["map50"] == pytest.approx(by_torch["map50"], abs=0.3)
    assert by_onnx["map50"] > 10
    assert np.sum(by_onnx["confusion"]["counts"][:-1]) == by_onnx["working"]["objects"]
    assert max(point["map50"] for point in by_onnx["grid"]) >= by_onnx["map50"] - 0.5
    assert "at most 2 false an image" in capsys.readouterr().out
    for name in ("pr_curve", "f1_curve", "confusion_matrix"):
        assert cv2.imread(str(tmp_path / f"{name}.png")).std() > 10
