"""Chooses a person model's working score, from data that is neither trained nor tested on.

It is the lowest score that gives no false box on natural ground, and no lower than the one with
the best F1 on VisDrone's validation people. The ground is too little, and too bare, to allow any.
The argument names the model.
"""

import sys
from collections.abc import Iterator

import numpy as np
import record

from uav_detection import Detector
from uav_detection.detect.images import read_image
from uav_training.data.readers import Dataset, read_dataset
from uav_training.evaluation import load_detector, predict
from uav_training.evaluation.matching import curves

SCORES = np.arange(0.2, 0.701, 0.025).round(3).tolist()
PHOTO_PX = 2000 * 1500
"""A 12 MP photo, as the network sees it."""
# Left, top, right and bottom of woods, scrub, meadow and bare earth with no building in them.
NATURAL_PX = {
    "countryside-ortho.tif": [(0, 0, 2048, 2048)],
    "other-makers/parrot-1.jpg": [(900, 620, 1920, 1088)],
    "other-makers/skydio-catilina.jpg": [(0, 520, 480, 700), (500, 716, 1000, 844)],
    "tuniu/100_0005_0018.tif": [(0, 260, 400, 700), (1000, 200, 1368, 912)],
    "tuniu/100_0005_0142.tif": [(100, 0, 600, 160), (1000, 0, 1368, 230)],
}


def natural_ground() -> Iterator[np.ndarray]:
    """Each window, turned four ways."""
    for name, windows in NATURAL_PX.items():
        bgr = read_image(record.data_dir() / "geo" / name)
        for left, top, right, bottom in windows:
            yield from (np.rot90(bgr[top:bottom, left:right], turn).copy() for turn in range(4))


def score_rows(
    detector: Detector, streets: Dataset, grounds: list[np.ndarray]
) -> list[dict[str, float]]:
    people = curves(streets, predict(detector, streets))[0]
    photos = sum(bgr[..., 0].size for bgr in grounds) / PHOTO_PX
    false = np.concatenate([detector(bgr, scale=1, min_score=SCORES[0]).scores for bgr in grounds])
    return [
        {
            "score": score,
            "street_recall": round(people.at(score).recall, 3),
            "street_f1": round(people.at(score).f1, 3),
            "false_boxes_a_photo": round(float((false >= score).sum() / photos), 2),
        }
        for score in SCORES
    ]


def main(model: str = "rescue") -> None:
    detector, grounds = load_detector(model), list(natural_ground())
    streets = read_dataset(record.data_dir() / "visdrone/val").with_classes(["person"])
    rows = score_rows(detector, streets, grounds)
    detector.second_look = False
    one_look = score_rows(detector, streets, grounds)
    best_f1 = max(rows, key=lambda row: row["street_f1"])["score"]
    quiet = [row["score"] for row in rows if not row["false_boxes_a_photo"]]
    chosen = max(best_f1, min(quiet, default=SCORES[-1]))
    print("with one look:", *one_look, "by default:", *rows, f"working score: {chosen}", sep="\n")
    record.save("threshold", {"scores": rows, "one_look": one_look, "working_score": chosen})


if __name__ == "__main__":
    main(*sys.argv[1:])
