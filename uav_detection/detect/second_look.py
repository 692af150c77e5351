"""A second look at doubtful boxes, for models that know people at any angle.

A person looks like one whichever way the picture is turned, and a stone or a shadow often does
from only one side. So each box's surroundings go through the network in three quarter turns, and
the four views are averaged.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uav_detection.detect.boxes import Boxes, pairwise_iou
from uav_detection.detect.model_info import PAD_VALUE
from uav_detection.detect.suppression import suppress
from uav_detection.detect.tiling import Span, Tile

Image = NDArray[np.uint8]
Finder = Callable[[Image, float], Boxes]
"""The boxes in an unscaled image, down to a score."""

PATCH_PX = 80
TURNS = np.array([1, 2, 3])
# Every sheet has one shape, which back ends plan for once: a row for each turn, a column a box.
BOXES_PER_SHEET = 4
SHEET_SHAPE = (len(TURNS) * PATCH_PX, BOXES_PER_SHEET * PATCH_PX, 3)
_MOST_ADDED_SHARE = 0.25
"""Of the pixels that the first look put through the network."""
_LEAST_SHARE_OF_WORKING = 0.6
_LONGEST_BOX_PX = 0.75 * PATCH_PX
_LEAST_VOTE = 0.03
_SAME_OBJECT_IOU = 0.25


def least_doubtful(working_score: float) -> float:
    """The lowest score that earns a second look."""
    return _LEAST_SHARE_OF_WORKING * working_score


def look_again(
    bgr: Image, scale: float, boxes: Boxes, find: Finder, working_score: float, nms_iou: float
) -> Boxes:
    """The boxes, with those nearest the working score judged again, as many as time allows."""
    likely = boxes.scores >= least_doubtful(working_score)
    chosen = np.flatnonzero(likely & (boxes.xywh[:, 2:].max(axis=1) * scale <= _LONGEST_BOX_PX))
    chosen = chosen[np.abs(np.log(boxes.scores[chosen] / working_score)).argsort(kind="stable")]
    added_px = _MOST_ADDED_SHARE * bgr.shape[0] * bgr.shape[1] * scale**2
    chosen = chosen[: math.ceil(added_px / math.prod(SHEET_SHAPE[:2])) * BOXES_PER_SHEET]
    boxes = replace(boxes, xyxy=boxes.xyxy.copy(), scores=boxes.scores.copy())
    for start in range(0, len(chosen), BOXES_PER_SHEET):
        some = chosen[start : start + BOXES_PER_SHEET]
        boxes.xyxy[some], boxes.scores[some] = _vote(bgr, scale, boxes[some], find)
    boxes = boxes.clipped(0, 0, bgr.shape[1], bgr.shape[0])
    return Boxes.join([suppress(boxes[likely], nms_iou), boxes[~likely]])


def _vote(bgr: Image, scale: float, boxes: Boxes, find: Finder) -> tuple[NDArray[Any], ...]:
    """Corners weighted by score, and the mean score, in which a view that sees nothing gives 0."""
    centres_px = (boxes.xyxy[:, :2] + boxes.xyxy[:, 2:]) / 2
    sheet = np.full(SHEET_SHAPE, PAD_VALUE, np.uint8)
    cells = sheet.reshape(len(TURNS), PATCH_PX, BOXES_PER_SHEET, PATCH_PX, 3)
    middles_px = []
    for column, (x_px, y_px) in enumerate(centres_px.tolist()):
        tile = Tile(_span(x_px, bgr.shape[1], scale), _span(y_px, bgr.shape[0], scale))
        patch = tile.cut(bgr, antialias=True)
        for row, turn in enumerate(TURNS):
            cells[row, :, column] = np.rot90(patch, turn)
        middles_px.append(complex(_middle_px(tile.x), _middle_px(tile.y)))
    found = find(sheet, _LEAST_VOTE)
    if not len(found):
        return boxes.xyxy, boxes.scores / (1 + len(TURNS))

    # Points are complex, and arrays are [turn, box]: sheet = image * gain + shift.
    rows, columns = np.indices((len(TURNS), len(boxes))) + 0.5
    gain = scale * (-1j) ** TURNS[:, None]
    shift_px = (columns + 1j * rows) * PATCH_PX - gain * np.array(middles_px)
    expected_px = _mapped(boxes.xyxy, gain, shift_px)
    iou = pairwise_iou(expected_px.reshape(-1, 4), found.xyxy).reshape(*rows.shape, -1)
    same = (iou >= _SAME_OBJECT_IOU) & (boxes.class_ids[:, None] == found.class_ids)
    best = (same * iou * found.scores).argmax(axis=-1)
    scores = np.vstack([boxes.scores, found.scores[best] * same.any(axis=-1)])
    xyxy = np.vstack([boxes.xyxy[None], _mapped(found.xyxy[best], 1 / gain, -shift_px / gain)])
    return (xyxy * scores[..., None]).sum(axis=0) / scores.sum(axis=0)[:, None], scores.mean(axis=0)


def _span(centre_px: float, length_px: int, scale: float) -> Span:
    """A patch along one axis, padded where the image ends."""
    reach_px = PATCH_PX / 2 / scale
    start_px = max(min(round(centre_px - reach_px), length_px - 1), 0)
    stop_px = min(start_px + max(round(min(centre_px, reach_px) + reach_px), 1), length_px)
    scaled_px = min(max(round((stop_px - start_px) * scale), 1), PATCH_PX)
    pad_px = min(round(max(reach_px - centre_px, 0) * scale), PATCH_PX - scaled_px)
    return Span(start_px, stop_px, scaled_px, PATCH_PX, pad_px, -math.inf, math.inf)


def _middle_px(span: Span) -> float:
    """Where in the image the patch's middle lies."""
    return span.start_px + (PATCH_PX / 2 - span.pad_px) / span.scale


def _mapped(xyxy: NDArray[Any], gain: NDArray[Any], shift_px: NDArray[Any]) -> NDArray[Any]:
    """Boxes after scaling, quarter turns and a shift."""
    corners = (xyxy[..., 0::2] + 1j * xyxy[..., 1::2]) * gain[..., None] + shift_px[..., None]
    x, y = np.sort(corners.real), np.sort(corners.imag)
    return np.stack([x[..., 0], y[..., 0], x[..., 1], y[..., 1]], axis=-1)
