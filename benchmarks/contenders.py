"""Our models and the peers behind one interface: a function from a BGR image to its boxes.

The peers have random weights, which give their true speed and no boxes to post-process.
"""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import uav_detection

os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")

YOLO26N = "YOLO26n, 736x1280"
YOLOV8S = "YOLOv8s, 736x1280"
SAHI = "SAHI with YOLO26n, 640 px tiles"

# Each peer's architecture, and the height and width at which it is exported.
PEERS = {
    YOLO26N: ("yolo26n", (736, 1280)),
    YOLOV8S: ("yolov8s", (736, 1280)),
    SAHI: ("yolo26n", (640, 640)),
}

_EXPORT = """
import shutil, sys
from ultralytics import YOLO
name, height, width, target = sys.argv[1:]
size = int(height), int(width)
shutil.move(YOLO(f"{name}.yaml").export(format="onnx", imgsz=size, simplify=False), target)
"""


def peer_file(peer: str, folder: Path) -> Path:
    """The peer's ONNX file in `folder`, exported by Ultralytics if it is not there yet."""
    name, (height_px, width_px) = PEERS[peer]
    path = folder / f"{name}-{height_px}x{width_px}.onnx"
    if not path.exists():
        arguments = [name, str(height_px), str(width_px), str(path)]
        subprocess.run([sys.executable, "-c", _EXPORT, *arguments], cwd=folder, check=True)
    return path


def open_contender(name: str, folder: Path) -> Callable[[Any], Any]:
    """A model of ours or a peer, at its default settings unless named MODEL on BACKEND."""
    if name not in PEERS:
        model, _, backend = name.partition(" on ")
        return uav_detection.Detector(model, backend=backend or "auto")
    path, size_px = str(peer_file(name, folder)), PEERS[name][1]
    if name != SAHI:
        from ultralytics import YOLO

        model = YOLO(path, task="detect")
        return lambda bgr: model.predict(bgr, imgsz=size_px, device="cpu", verbose=False)

    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    tiled = AutoDetectionModel.from_pretrained(
        "ultralytics", model_path=path, image_size=size_px[0], device="cpu"
    )
    tiles = {"slice_height": size_px[0], "slice_width": size_px[1]}
    return lambda bgr: get_sliced_prediction(bgr[..., ::-1], tiled, verbose=0, **tiles)
