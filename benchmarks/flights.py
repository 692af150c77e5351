"""Flies the simulator over the real HERIDAL test photos with a real model, and scores the contacts.

One run gives the people found and the false contacts, evidence against single frames, and recall by
height with and without scaling. Each frame is rendered once, and detected once for each scaling.
"""

import argparse
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import record
from known_boxes import on_map_m, scored, scratch_pipeline, undrawn

from uav_detection.detect.boxes import Boxes
from uav_detection.detect.detector import Detector
from uav_detection.detect.model_info import ModelInfo
from uav_detection.frame import Frame
from uav_detection.search.evaluation import Score
from uav_detection.search.pipeline import Settings
from uav_detection.sim.flight import Flight, FlightSettings
from uav_detection.sim.scene import Scene, photo_scene

GSD_M_PER_PX = 0.025
SEEDS = 5
SENSITIVITIES = (0.5, 1.0, 2.0)
MERGE_DISTANCES_M = (1.5, 2.0, 3.0)


@dataclass
class Flown:
    """A flight's processed frames, without pixels, and their boxes with and without scaling."""

    scene: Scene
    info: ModelInfo
    frames: list[Frame]
    boxes: dict[bool, list[Boxes]]


def detect(
    scene: Scene, detector: Detector, height_m: float, seed: int, scalings: Sequence[bool]
) -> Flown:
    flown = Flown(scene, detector.info, [], {scaled: [] for scaled in scalings})
    with scratch_pipeline() as pipeline:
        pipeline.detector = detector
        for shot in Flight(scene, FlightSettings(height_m=height_m), seed).shots():
            if pipeline.wants(frame := shot.frame):
                drawn = Frame.from_pixels(frame.read(), frame.stamp_s, frame.name, frame.view)
                flown.frames.append(undrawn(frame))
                for scaled, boxes in flown.boxes.items():
                    pipeline.settings = Settings(
                        sensitivity=max(SENSITIVITIES), scale_by_telemetry=scaled
                    )
                    boxes.append(pipeline.detect(drawn).boxes)
    return flown


def search(
    flown: Flown, sensitivity: float = 1.0, *, scaled: bool = True
) -> tuple[Counter, np.ndarray]:
    """The score of the reported contacts, and every located sighting as east, north and score."""
    settings = Settings(sensitivity=sensitivity, scale_by_telemetry=scaled)
    with scratch_pipeline(None, settings, flown.info) as pipeline:
        for frame, boxes in zip(flown.frames, flown.boxes[scaled], strict=True):
            pipeline.record(frame, boxes)
        pipeline.finish()
        contacts = pipeline.mission.reported()
        places = [contact.position for contact in contacts]
        seen = [sighting for sighting in pipeline.mission.sightings() if sighting.position]
    score = scored(
        on_map_m(places, flown.scene), flown.scene, [place.radius95_m for place in places]
    )
    seen_m = on_map_m([sighting.position for sighting in seen], flown.scene)
    counts = tally(score)
    counts["false_in_most_looks"] = sum(
        outcome == "false" and contact.sighting_count > contact.miss_count
        for contact, outcome in zip(contacts, score.outcomes, strict=True)
    )
    return counts, np.column_stack([seen_m, [sighting.score for sighting in seen]])


def tally(score: Score) -> Counter:
    return Counter(
        flights=1,
        people=score.people,
        found=score.found,
        false=score.false_contacts,
        duplicates=score.duplicates,
    )


def merged_by_distance(places_m: np.ndarray, distance_m: float) -> np.ndarray:
    """The usual way: each box joins the nearest contact within a distance, or starts one."""
    sums_m, counts = np.empty((0, 2)), np.empty((0, 1))
    for place_m in places_m:
        away_m = np.hypot(*(sums_m / counts - place_m).T)
        if len(away_m) and away_m.min() <= distance_m:
            sums_m[away_m.argmin()] += place_m
            counts[away_m.argmin()] += 1
        else:
            sums_m, counts = np.vstack([sums_m, place_m]), np.vstack([counts, 1])
    return sums_m / counts


def single_frames(flown: Flown, sightings: np.ndarray) -> dict[tuple[float, float], Counter]:
    """The scores of thresholding the same boxes, for each merging distance and threshold."""
    working = Settings().working_score_for(flown.info.working_score)
    odds = working / (1 - working) * np.exp(np.arange(-1.6, 3.01, 0.1))
    return {
        (distance_m, round(threshold, 3)): tally(
            scored(
                merged_by_distance(sightings[sightings[:, 2] >= threshold, :2], distance_m),
                flown.scene,
            )
        )
        for distance_m in MERGE_DISTANCES_M
        for threshold in (odds / (1 + odds)).tolist()
    }


def judge(flown: Flown, height_m: float) -> dict[Any, Counter]:
    """One flight's scores, under the keys that `summary` adds them up by."""
    scores: dict[Any, Counter] = {}
    if height_m == 40:
        for sensitivity in SENSITIVITIES:
            scores["evidence", sensitivity], sightings = search(flown, sensitivity)
        for key, score in single_frames(flown, sightings).items():
            scores[("single", *key)] = score
    if len(flown.boxes) == 2:
        scores["height", height_m, True] = scores.get(("evidence", 1.0)) or search(flown)[0]
        scores["height", height_m, False] = search(flown, scaled=False)[0]
    return scores


def summary(flights: Iterable[dict[Any, Counter]]) -> dict[str, Any]:
    totals: dict[Any, Counter] = {}
    for scores in flights:
        for key, score in scores.items():
            totals.setdefault(key, Counter()).update(score)
    singles = {key: score for key, score in totals.items() if key[0] == "single"}
    comparisons = []
    for sensitivity in SENSITIVITIES:
        ours = totals["evidence", sensitivity]
        # Single frames get their best distance and threshold, chosen with hindsight. If none finds
        # as many people, the one that finds most stands in.
        best = min(
            singles,
            key=lambda key: (
                -min(singles[key]["found"], ours["found"]),
                singles[key]["false"],
                singles[key]["duplicates"],
            ),
        )
        theirs = {"distance_m": best[1], "threshold": best[2], **singles[best]}
        comparisons.append(
            {"sensitivity": sensitivity, "evidence": dict(ours), "single_frames": theirs}
        )
    heights = [
        {
            "height_m": key[1],
            "scaled": key[2],
            **score,
            "recall": round(score["found"] / score["people"], 3),
        }
        for key, score in totals.items()
        if key[0] == "height"
    ]
    return {"at_40_m": comparisons, "by_height": heights}


@cache
def _detector(model: str) -> Detector:
    cv2.setNumThreads(1)
    return Detector(model, threads=1)


def _fly(model: str, height_seeds: int, job: tuple[float, Path, int]) -> dict[Any, Counter]:
    height_m, photo, seed = job
    scene = photo_scene(photo, GSD_M_PER_PX, photo.parents[1] / "labels" / f"{photo.stem}.xml")
    scalings = (True, False) if seed < height_seeds else (True,)
    scores = judge(detect(scene, _detector(model), height_m, seed, scalings), height_m)
    ours = scores.get(("evidence", 1.0)) or scores["height", height_m, True]
    print(f"{photo.stem} at {height_m} m, seed {seed}: {dict(ours)}", flush=True)
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="rescue")
    parser.add_argument(
        "--height-seeds",
        type=int,
        default=SEEDS,
        choices=range(SEEDS + 1),
        help="0 skips the heights",
    )
    parser.add_argument(
        "--jobs", type=int, default=None, help="flights at once; one a core by default"
    )
    options = parser.parse_args()
    photos = sorted((record.data_dir() / "heridal" / "test" / "images").glob("*.jpg"))
    jobs = [
        (height_m, photo, seed)
        for height_m in (20, 40, 80)
        for photo in photos
        for seed in range(SEEDS if height_m == 40 else options.height_seeds)
    ]
    with ProcessPoolExecutor(options.jobs) as pool:
        results = summary(pool.map(partial(_fly, options.model, options.height_seeds), jobs))
    print(*results["at_40_m"], *results["by_height"], sep="\n")
    info = Detector(options.model).info
    record.save("flights", {"model": info.name, "working_score": info.working_score, **results})


if __name__ == "__main__":
    main()
