"""Times the shipped models beside the peers, in one process and on the same images."""

import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import record
from contenders import SAHI, YOLO26N, YOLOV8S, open_contender

from uav_detection.detect.images import read_image

ROUNDS = 3


def race(names: Sequence[str], paths: Sequence[Path], folder: Path) -> dict[str, float]:
    """Each one's median milliseconds an image. They take turns, so that all meet the same noise."""
    images = [read_image(path) for path in paths]
    contenders = {name: open_contender(name, folder) for name in names}
    durations_s: dict[str, list[float]] = {name: [] for name in names}
    for detect in contenders.values():
        detect(images[0])
    for round_ in range(ROUNDS):
        for name, detect in contenders.items():
            time.sleep(0.3)  # The last one's worker threads may still be spinning.
            for image in images[round_::ROUNDS]:
                start_s = time.perf_counter()
                detect(image)
                durations_s[name].append(time.perf_counter() - start_s)
    return {name: 1e3 * statistics.median(values) for name, values in durations_s.items()}


def main(folder: Path) -> None:
    data = record.data_dir()
    frames = sorted((data / "visdrone/val/images").glob("*.jpg"))[::2]
    photos = sorted((data / "heridal/test/images").glob("*.jpg")) * 2
    rows: list[list[Any]] = []
    for images, paths, model, peers in (
        (f"{len(frames)} VisDrone frames", frames, "aerial", [YOLO26N, YOLOV8S]),
        (f"{len(photos) // 2} HERIDAL 12 MP photos, twice", photos, "rescue", [SAHI]),
    ):
        backends = [model, f"{model} on onnxruntime"]
        medians_ms = race([*backends, *peers], paths, folder)
        for ours, peer in product(backends, peers):
            ours_ms, peer_ms = medians_ms[ours], medians_ms[peer]
            speed_up = round(peer_ms / ours_ms, 2)
            rows.append([images, ours, round(ours_ms, 1), peer, round(peer_ms, 1), speed_up])
            print(*rows[-1], sep=" | ")
    table = {
        "title": "Against the peers",
        "method": "Median time from an image in memory to its boxes, at default settings, taking "
        "turns in one process. The peers run as ONNX through Ultralytics, which uses ONNX Runtime, "
        "on the same cores. They have random weights, so they spend no time on boxes.",
        "columns": ["Images", "Ours", "ms", "Peer", "ms", "Times as fast"],
        "rows": rows,
    }
    record.save("peers", {"speed": [table]})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
