"""The detector: scales an image, runs its tiles through a back end and joins the boxes."""

import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from uav_detection.detect.backends import Backend
from uav_detection.detect.backends.choice import open_backend
from uav_detection.detect.boxes import Boxes
from uav_detection.detect.catalogue import DEFAULT_MODEL
from uav_detection.detect.formats import ModelFormat, NativeFormat
from uav_detection.detect.images import as_bgr
from uav_detection.detect.model_file import open_model
from uav_detection.detect.model_info import ModelInfo
from uav_detection.detect.second_look import least_doubtful, look_again
from uav_detection.detect.suppression import merge_tiles
from uav_detection.detect.tiling import InputRule, plan_tiles
from uav_detection.errors import InputError

MAX_SCALED_PIXELS = 1_000_000_000
# A tile so crowded that the model's outputs overflow is done again in halves, down to this size.
_MIN_CROWDED_TILE_PX = 512


class Detector:
    """Finds objects in images of any size. One detector may be called from several threads.

    Args:
        model: An installed model's name, or the path of an ONNX file (ours or Ultralytics').
        backend: `auto` takes the fastest that works; one given by name works or raises.
        min_score: The lowest score to report. The default is the model's working score.
        threads: CPU threads for inference. The default is every core.

    Attributes:
        info: The model's class names, sizes and thresholds.
        path: The model's file.
        backend: The name of the back end in use.
        passed_over: Why `auto` did not take each faster back end, by name.
        runner: That back end.
        min_score: May be changed between calls.
        nms_iou: Boxes of one class that overlap more are one object. May be changed too.
        second_look: Whether doubtful boxes are judged again, turned. May be changed too.

    Raises:
        InputError: The model or the back end cannot be used.
    """

    def __init__(
        self,
        model: str | Path = DEFAULT_MODEL,
        *,
        backend: str = "auto",
        min_score: float | None = None,
        threads: int | None = None,
    ) -> None:
        if threads is not None and threads < 1:
            raise InputError(f"threads must be 1 or more, not {threads}")
        file = open_model(model, threads)
        self.path: Path | None = file.path
        runner, self.passed_over = open_backend(file, backend, threads)
        self._assemble(file.format, runner, min_score)

    @classmethod
    def from_backend(
        cls, info: ModelInfo, backend: Backend, *, min_score: float | None = None
    ) -> "Detector":
        """A detector around anything that computes a model file's outputs, such as torch."""
        detector = cls.__new__(cls)
        detector.path, detector.passed_over = None, {}
        detector._assemble(NativeFormat(info), backend, min_score)
        return detector

    def _assemble(self, format_: ModelFormat, runner: Backend, min_score: float | None) -> None:
        self._format, self.runner = format_, runner
        self._lock = threading.Lock()
        self.info = format_.info
        self.backend = runner.name
        self.nms_iou = self.info.nms_iou
        self.second_look = self.info.any_angle
        self.min_score = self.info.working_score if min_score is None else _checked(min_score)

    def scale_for(self, width_px: int, height_px: int, gsd_m_per_px: float | None = None) -> float:
        """The factor by which an image of this size and ground resolution is resized."""
        return self._format.scale_for(width_px, height_px, gsd_m_per_px)

    def __call__(
        self,
        bgr: NDArray[np.uint8],
        *,
        gsd_m_per_px: float | None = None,
        min_score: float | None = None,
        scale: float | None = None,
    ) -> Boxes:
        """The objects in a uint8 BGR, BGRA or grey image: best first, in its own pixels.

        Args:
            bgr: The image. It is not changed.
            gsd_m_per_px: Metres of ground in one of its pixels, if known.
            min_score: Stands in for the detector's own, for this call.
            scale: Resize by this factor, and not by the one from `scale_for`.
        """
        bgr = as_bgr(bgr)
        height_px, width_px = bgr.shape[:2]
        min_score = _checked(self.min_score if min_score is None else min_score)
        if scale is None:
            scale = self.scale_for(width_px, height_px, gsd_m_per_px)
        if not 0 < scale <= (MAX_SCALED_PIXELS / (width_px * height_px)) ** 0.5:
            raise InputError(
                f"the scale must be above 0, and keep the image within {MAX_SCALED_PIXELS:,} "
                f"pixels, which {scale:g} does not"
            )
        with self._lock:
            if self.second_look:
                boxes = self._detect_twice(bgr, scale, min_score)
            else:
                boxes = self._detect(bgr, scale, min_score, self._format.rule)
        return self._format.finish(boxes, min_score)

    def _detect_twice(self, bgr: NDArray[np.uint8], scale: float, min_score: float) -> Boxes:
        """Which boxes get a second look does not depend on `min_score`, so neither do scores."""
        rule, working_score = self._format.rule, self.info.working_score
        boxes = self._detect(bgr, scale, min(min_score, least_doubtful(working_score)), rule)

        def find(sheet: NDArray[np.uint8], least: float) -> Boxes:
            return self._detect(sheet, 1, least, rule)

        return look_again(bgr, scale, boxes, find, working_score, self.nms_iou)

    def _detect(
        self, bgr: NDArray[np.uint8], scale: float, min_score: float, rule: InputRule
    ) -> Boxes:
        tiles = plan_tiles(bgr.shape[1], bgr.shape[0], scale, rule)
        found = []
        for tile in tiles:
            outputs = self.runner.run(self._format.encode(bgr, tile))
            side_px = max(tile.x.input_px, tile.y.input_px)
            if side_px > _MIN_CROWDED_TILE_PX and self._format.overflowed(outputs, min_score):
                left, top, right, bottom = tile.window_px
                half_px = (side_px // 2 // 128 + 1) * 128
                halves = replace(rule, max_width_px=half_px, max_height_px=half_px)
                boxes = self._detect(bgr[top:bottom, left:right], scale, min_score, halves)
                found.append(boxes.shifted(left, top))
            else:
                boxes = self._format.candidates(outputs, min_score)
                found.append(self._format.select(boxes, tile, self.nms_iou))
        return merge_tiles(tiles, found)


def _checked(min_score: float) -> float:
    if not 0 <= min_score <= 1:
        raise InputError(f"the minimum score must lie between 0 and 1, not {min_score}")
    return min_score
