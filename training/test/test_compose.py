from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from uav_detection.detect import Detector, ModelInfo
from uav_detection.errors import InputError
from uav_training.compose.folder import compose_folder, gather_materials, write_labels
from uav_training.compose.materials import Materials, harvest
from uav_training.compose.negatives import labelled_ground, mine_folder
from uav_training.compose.scene import compose_scene
from uav_training.data.readers import Sample, read_dataset


def test_harvest_cuts_out_the_person_and_keeps_them_out_of_the_ground(tmp_path):
    rng = np.random.default_rng(0)
    bgr = rng.normal((70, 120, 100), 6, (600, 600, 3)).astype(np.uint8)
    cv2.ellipse(bgr, (100, 100), (10, 26), 20, 0, 360, (20, 20, 240), -1)
    cv2.imwrite(str(tmp_path / "a.png"), bgr)
    box = np.array([[82, 72, 118, 128]], np.float32)
    sample = Sample(tmp_path / "a.png", box, np.zeros(1, int), np.zeros((0, 4)), "a", 600, 600)
    patches, (person,) = harvest(sample, 1.0)
    assert len(patches) == 3
    assert max(patch[..., 2].max() for _, patch in patches) < 200
    assert person[person[..., 3] > 0, 2].mean() > 230


def test_coarse_wilderness_gives_ground_at_its_own_scale(tmp_path):
    cv2.imwrite(str(tmp_path / "wood.png"), np.full((256, 448, 3), (40, 90, 60), np.uint8))
    (tmp_path / "wood.txt").touch()
    ground = gather_materials([], [], [tmp_path]).wild_ground
    assert [patch.shape for patch in ground] == [(256, 256, 3)] * 2


def test_a_scene_is_the_same_for_the_same_seed():
    nothing = Materials([], [], [], [], [])
    first, again, other = (compose_scene(np.random.default_rng(s), nothing) for s in (1, 1, 2))
    assert first == again
    assert first != other


def test_composed_scenes_read_back_as_a_dataset_and_are_never_overwritten(tmp_path):
    compose_folder(gather_materials([], []), tmp_path, 3)
    dataset = read_dataset(tmp_path)
    assert dataset.class_names == ["person"]
    boxes = np.concatenate([sample.boxes_xyxy_px for sample in dataset.samples])
    assert len(dataset.samples) == 3
    assert 20 < np.median((boxes[:, 2:] - boxes[:, :2]).max(1)) < 50
    with pytest.raises(InputError, match="already holds"):
        compose_folder(gather_materials([], []), tmp_path, 3)


def test_mining_keeps_the_false_alarm_and_not_the_labelled_person(tmp_path):
    """The stand-in network boxes a red person and a blue stone."""
    bgr = np.full((640, 640, 3), 90, np.uint8)
    bgr[100:130, 100:130], bgr[400:430, 500:530] = (0, 0, 255), (255, 0, 0)
    (tmp_path / "data").mkdir()
    cv2.imwrite(str(tmp_path / "data/a.png"), bgr)
    write_labels(tmp_path / "data", ["a.png"], [[(100, 100, 130, 130)]])
    outputs = (
        np.float32([[[100, 100, 130, 130], [500, 400, 530, 430]]]),
        np.float32([[[0.9], [0.5]]]),
    )
    info = ModelInfo(name="two boxes", class_names=("person",), max_default_scale=1)
    detector = Detector.from_backend(info, SimpleNamespace(name="known", run=lambda _: outputs))

    grounds = labelled_ground(detector, tmp_path / "data")
    assert mine_folder(detector, grounds, tmp_path / "out", 10) == 1
    (sheet,) = read_dataset(tmp_path / "out").samples
    assert len(sheet.class_ids) == 0
    assert sheet.read_rgb()[64, 64].tolist() == [0, 0, 255]
    assert sheet.read_rgb()[..., 0].max() == 90
    with pytest.raises(InputError, match="already holds"):
        mine_folder(detector, [], tmp_path / "out", 10)
