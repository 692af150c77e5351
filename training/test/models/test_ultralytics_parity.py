"""A user's own Ultralytics export gives the same boxes here as in Ultralytics."""

from itertools import product

import cv2
import numpy as np
import pytest
from ultralytics_boxes import export_and_predict

from uav_detection import Detector
from uav_detection.detect.agreement import known_input


@pytest.mark.parametrize(
    ("architecture", "class_count", "options", "layout"),
    [
        ("yolov5n", 1, {"imgsz": 320}, "v8"),
        ("yolov8n", 10, {"imgsz": (224, 384)}, "v8"),
        ("yolo11n", 2, {"imgsz": 320, "dynamic": True}, "v8"),
        ("yolo26n", 3, {"imgsz": (224, 384), "nms": False}, "end-to-end"),
        ("yolov8n", 2, {"imgsz": 320, "nms": True}, "end-to-end"),
    ],
)
def test_same_boxes_as_ultralytics(
    peer_process, tmp_path, architecture, class_count, options, layout
):
    sizes = [(1280, 720), (333, 501), (250, 131), (384, 224)]
    images = [cv2.resize(known_input(), size) for size in sizes]
    job = export_and_predict, tmp_path, architecture, class_count, options, images
    path, names, expected = peer_process.submit(*job).result()
    detectors = Detector(path), Detector(path, backend="onnxruntime")
    for ours, (image, rows) in product(detectors, zip(images, expected, strict=True)):
        assert ours._format.layout == layout
        rows = rows[(rows[:, 2:4] > rows[:, :2]).all(1)]  # It keeps empty boxes from the padding.
        found = ours(image)
        assert len(found) == len(rows) > 3
        for *xyxy, score, class_id in rows:
            alike = (np.abs(found.scores - score) < 1e-4) & (found.class_ids == class_id)
            assert np.abs(found.xyxy[alike] - xyxy).max(1).min() < 0.05
        assert set(found.labels) == {names[int(row[5])] for row in rows}
