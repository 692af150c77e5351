"""What FP16, INT8 and BF16 cost the `aerial` model in mAP, and what they gain it on this CPU."""

import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import record

from uav_detection import Detector
from uav_detection.detect.images import read_image
from uav_training.checkpoint import load_network
from uav_training.data.readers import read_dataset
from uav_training.evaluation import average_precision, predict
from uav_training.export import PRECISIONS, export_onnx
from uav_training.export.samples import training_pictures
from uav_training.export.weights import find_weights

MODEL = "aerial"


def main(folder: Path) -> None:
    data = record.data_dir() / "visdrone"
    network = load_network(find_weights(MODEL))
    dataset = read_dataset(data / "val").with_classes(network.recipe.classes)
    pictures = training_pictures(data / "train")
    files = [export_onnx(network, folder / f"{name}.onnx", name, pictures) for name in PRECISIONS]
    runs = [(file, backend) for backend in ("onnxruntime", "openvino") for file in files]
    detectors = [Detector(file, backend=backend) for file, backend in runs]

    durations_s: list[list[float]] = [[] for _ in detectors]
    for sample in dataset.samples[::3]:
        image = read_image(sample.image_path)
        for detector, durations in zip(detectors, durations_s, strict=True):
            start_s = time.perf_counter()
            detector(image)
            durations.append(time.perf_counter() - start_s)

    scores = [average_precision(dataset, predict(detector, dataset)) for detector in detectors]
    rows: list[list[Any]] = []
    for (file, backend), durations, score in zip(runs, durations_s, scores, strict=True):
        speed = [round(file.stat().st_size / 1e6, 1), round(1e3 * statistics.median(durations), 1)]
        changes = [score.map50 - scores[0].map50, score.map50_95 - scores[0].map50_95]
        rows.append([file.stem.upper(), backend, *speed, *(f"{change:+.2f}" for change in changes)])
        print(*rows[-1], sep=" | ")
    table = {
        "title": "Precisions and back ends",
        "method": f"`{MODEL}` on {len(dataset.samples)} VisDrone validation frames, against the "
        "first row. INT8 is calibrated on training frames. On this CPU, OpenVINO computes FP32 and "
        "FP16 files in BF16. It has no FP16 arithmetic, so an FP16 file shows the rounding of "
        "weights, and not all that a GPU rounds.",
        "columns": ["File", "Back end", "MB", "Median ms", "mAP50 change", "mAP50-95 change"],
        "rows": rows,
    }
    map50 = round(scores[0].map50, 2)
    record.save("precision", {"fp32_map50": map50, "speed": [table]})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
