"""What scenes are made of, harvested from labelled pictures: empty ground and cut-out people."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from uav_training.data.readers import Sample

Picture = NDArray[Any]

PATCH_PX = 256
MIN_PERSON_PX = 34
CUTOUTS_PER_PICTURE = 5


@dataclass(frozen=True)
class Materials:
    wild_ground: list[Picture]
    """BGR patches from pictures of wilderness."""
    town_ground: list[Picture]
    """The most natural BGR patches of other pictures: trees, lawns, bare earth."""
    built_ground: list[Picture]
    """Their other patches: paving, roofs, parked cars and street furniture."""
    wild_people: list[Picture]
    """BGRA cut-outs."""
    town_people: list[Picture]


def harvest(sample: Sample, scale: float) -> tuple[list[tuple[float, Picture]], list[Picture]]:
    """The picture's empty patches, at `scale` and each with its naturalness, and its people."""
    bgr = cv2.cvtColor(sample.read_rgb(), cv2.COLOR_RGB2BGR)
    taken_px = np.concatenate([sample.boxes_xyxy_px, sample.ignored_xyxy_px])
    ground = cv2.resize(bgr, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    side = min(PATCH_PX, *ground.shape[:2])
    patches = []
    for top in range(0, ground.shape[0] - side + 1, side * 3 // 4):
        for left in range(0, ground.shape[1] - side + 1, side * 3 // 4):
            if not _touching(taken_px * scale, (left, top, left + side, top + side)):
                patch = ground[top : top + side, left : left + side].copy()
                patches.append((_naturalness(patch), patch))

    sizes_px = (sample.boxes_xyxy_px[:, 2:] - sample.boxes_xyxy_px[:, :2]).max(1, initial=0)
    alone = [
        box
        for box in sample.boxes_xyxy_px[sizes_px >= MIN_PERSON_PX]
        if _touching(taken_px, box.tolist()) == 1
    ]
    cutouts = [_cut_out(bgr, box.round().astype(int)) for box in alone[:CUTOUTS_PER_PICTURE]]
    return patches, [cutout for cutout in cutouts if cutout is not None]


def _touching(boxes_px: NDArray[Any], box_px: Sequence[float]) -> int:
    return int(((boxes_px[:, :2] < box_px[2:]) & (boxes_px[:, 2:] > box_px[:2])).all(1).sum())


def _naturalness(bgr: Picture) -> float:
    """High for a well-lit, textured patch in green or earth colours with no straight edges."""
    hue, saturation, value = cv2.split(cv2.cvtColor(bgr, cv2.COLOR_BGR2HSV))
    earthy = ((hue > 8) & (hue < 85) & (saturation > 20) & (value > 35)).mean()
    grey = value.astype(np.float32)
    slope = cv2.Sobel(grey, -1, 1, 0) + 1j * cv2.Sobel(grey, -1, 0, 1)
    blocks = (slope**2)[: len(grey) // 32 * 32, : len(grey) // 32 * 32]
    blocks = blocks.reshape(len(blocks) // 32, 32, -1, 32)
    straightness = np.abs(blocks.sum((1, 3))).sum() / (np.abs(blocks).sum() + 1)
    return float(earthy - 2 * straightness + min(np.abs(slope).mean() / 80, 0.5))


def _cut_out(bgr: Picture, box_px: NDArray[np.int64]) -> Picture | None:
    """The person by GrabCut, or None where the result is not a whole person's shape."""
    margin = 8
    left, top, right, bottom = box_px
    if min(left, top, bgr.shape[1] - right, bgr.shape[0] - bottom) < margin:
        return None
    patch = bgr[top - margin : bottom + margin, left - margin : right + margin]
    width, height = int(right - left), int(bottom - top)
    labels = np.zeros(patch.shape[:2], np.uint8)
    cv2.setRNGSeed(0)
    models = np.zeros((1, 65)), np.zeros((1, 65))
    cv2.grabCut(patch, labels, (margin, margin, width, height), *models, 3, cv2.GC_INIT_WITH_RECT)
    mask = labels & 1
    _, _, mask_width, mask_height = cv2.boundingRect(mask)
    whole = mask_width > 0.6 * width and mask_height > 0.75 * height
    if not whole or not 0.2 < mask.sum() / (width * height) < 0.72 or patch.mean() < 55:
        return None
    return np.dstack([patch, mask * 255])
