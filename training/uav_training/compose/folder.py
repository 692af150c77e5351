"""A folder of composed scenes with COCO labels, made on every core."""

import json
import multiprocessing
import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from uav_detection.errors import InputError
from uav_training.compose.materials import Materials, Picture, harvest
from uav_training.compose.scene import SIDE_PX, Box, compose_scene
from uav_training.data.readers import Sample, read_dataset

LABELS = "annotations.json"
WILD_SCALE = 0.5
"""Survey photos have about 2.5 cm a pixel, and scenes about 5."""
MAX_PATCHES = 900
TOWN_PATCHES_PER_PICTURE = 2

_materials = Materials([], [], [], [], [])


def gather_materials(
    wild: Sequence[Path], town: Sequence[Path], ground: Sequence[Path] = ()
) -> Materials:
    """Harvest labelled folders: survey photos, other aerial pictures, and coarser wilderness."""
    wild_ground, wild_people = _harvest_all(wild, WILD_SCALE, MAX_PATCHES)
    wild_ground = _harvest_all(ground, 1.0, MAX_PATCHES)[0][: MAX_PATCHES // 2] + wild_ground
    town_ground, town_people = _harvest_all(town, 1.0, TOWN_PATCHES_PER_PICTURE)
    built_ground = town_ground[MAX_PATCHES : 3 * MAX_PATCHES : 2]
    return Materials(
        wild_ground[:MAX_PATCHES], town_ground[:MAX_PATCHES], built_ground, wild_people, town_people
    )


def compose_folder(materials: Materials, out: Path, count: int, seed: int = 0) -> None:
    """Write `count` scenes. The labels come last, so a folder that has them is complete."""
    refuse_to_overwrite(out)
    (out / "images").mkdir(parents=True, exist_ok=True)
    names = [f"images/scene{index:06d}.jpg" for index in range(count)]
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(None, context, _start_worker, (materials,)) as workers:
        made = workers.map(partial(_write_scene, seed), range(count), [out / n for n in names])
        scenes = list(tqdm(made, "composing", count, leave=False, disable=None))
    write_labels(out, names, scenes)


def refuse_to_overwrite(out: Path) -> None:
    if (out / LABELS).exists():
        raise InputError(f"{out} already holds labelled scenes: choose another folder")


def write_labels(out: Path, names: Sequence[str], scenes: Sequence[Sequence[Box]]) -> None:
    """The COCO file for these pictures and each one's people, written in one step."""
    people = [(index, box) for index, boxes in enumerate(scenes) for box in boxes]
    labels = {
        "categories": [{"id": 1, "name": "person"}],
        "images": [
            {"id": index, "file_name": name, "width": SIDE_PX, "height": SIDE_PX}
            for index, name in enumerate(names)
        ],
        "annotations": [
            {"id": n, "image_id": index, "category_id": 1, "bbox": [x, y, right - x, bottom - y]}
            for n, (index, (x, y, right, bottom)) in enumerate(people, 1)
        ],
    }
    (out / "labels.partial").write_text(json.dumps(labels))
    (out / "labels.partial").replace(out / LABELS)


def _harvest_all(
    folders: Sequence[Path], scale: float, patches_per_picture: int
) -> tuple[list[Picture], list[Picture]]:
    """Empty patches, the most natural first, and cut-out people."""

    def best(sample: Sample) -> tuple[list[tuple[float, Picture]], list[Picture]]:
        patches, people = harvest(sample, scale)
        return sorted(patches, key=lambda patch: -patch[0])[:patches_per_picture], people

    samples = [
        s for folder in folders for s in read_dataset(folder).with_classes(["person"]).samples
    ]
    with ThreadPoolExecutor() as threads:
        found = list(tqdm(threads.map(best, samples), "harvesting", len(samples), disable=None))
    patches = sorted((patch for kept, _ in found for patch in kept), key=lambda patch: -patch[0])
    return [bgr for _, bgr in patches], [p for _, people in found for p in people]


def _start_worker(materials: Materials) -> None:
    global _materials
    _materials = materials
    cv2.setNumThreads(1)
    os.nice(10)  # a training run on the same machine comes first


def _write_scene(seed: int, index: int, path: Path) -> list[Box]:
    jpeg, boxes = compose_scene(np.random.default_rng([seed, index]), _materials)
    path.write_bytes(jpeg)
    return boxes
