"""`uav-detection detect`: boxes in image files."""

import json
import sys
from collections import Counter
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from uav_detection.cli.options import check_output
from uav_detection.detect.catalogue import DEFAULT_MODEL
from uav_detection.errors import InputError

if TYPE_CHECKING:
    from uav_detection.detect import Boxes


def command(
    images: Annotated[list[Path], typer.Argument(help="Image files, or folders of them.")],
    model: Annotated[str, typer.Option(help="rescue, aerial or an ONNX file.")] = DEFAULT_MODEL,
    min_score: Annotated[
        float | None, typer.Option(help="Lowest score to report; by default the model's own.")
    ] = None,
    gsd: Annotated[
        float | None, typer.Option(metavar="METRES_PER_PIXEL", help="Ground resolution, if known.")
    ] = None,
    json_file: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", help="Write every box to this file.")
    ] = None,
    draw: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write pictures with boxes to this folder.")
    ] = None,
    backend: Annotated[str, typer.Option(help="auto, tensorrt, openvino, ...")] = "auto",
    threads: Annotated[int | None, typer.Option(help="CPU threads; by default all.")] = None,
) -> None:
    """Find people or vehicles in images.

    A file that cannot be read is named, the others are still searched, and the exit status is 1.
    """
    import cv2

    from uav_detection.detect import Detector
    from uav_detection.detect.drawing import draw_boxes
    from uav_detection.detect.images import IMAGE_SUFFIXES, read_ahead

    files = _list_images(images, draw)
    if json_file:
        # `--json *.jpg` would write over the first photo.
        if json_file.suffix.lower() in IMAGE_SUFFIXES | {".onnx"}:
            raise InputError(f"--json needs the name of a JSON file to write, not {json_file}")
        check_output(json_file, "--json", *files)
    if draw:
        if draw.resolve() in {file.resolve().parent for file in files}:
            raise InputError(f"--draw {draw} holds the images themselves: choose another folder")
        draw.mkdir(parents=True, exist_ok=True)
    detector = Detector(model, backend=backend, min_score=min_score, threads=threads)
    detector.scale_for(1, 1, gsd)  # Refuses a bad --gsd once, and not for each file.
    print(f"{detector.info.name} on {detector.backend}", file=sys.stderr)

    records: list[dict[str, Any]] = []
    failures = 0
    for file, decoding in zip(files, read_ahead(files), strict=True):
        try:
            bgr = decoding.result()
            boxes = detector(bgr, gsd_m_per_px=gsd)
        except InputError as error:
            print(f"error: {error}", file=sys.stderr)
            failures += 1
            continue
        counts = Counter(boxes.labels).most_common()
        print(f"{file}: {', '.join(f'{n} {label}' for label, n in counts) or 'nothing found'}")
        records += _records(file, boxes)
        if draw:
            draw_boxes(bgr, boxes)
            drawing = _unused_name(draw, file.stem)
            drawing.write_bytes(cv2.imencode(".jpg", bgr)[1].tobytes())
            print(f"  drawn in {drawing}")
    if json_file and failures < len(files):
        json_file.write_text("[" + ",\n ".join(map(json.dumps, records)) + "]\n")
    if failures:
        raise InputError(f"{failures} of {len(files)} images were not searched")


def _list_images(arguments: list[Path], drawings: Path | None) -> list[Path]:
    """The files, and the images in the folders, less hidden ones and an earlier run's drawings."""
    from uav_detection.detect.images import IMAGE_SUFFIXES

    files = []
    for argument in arguments:
        if not argument.is_dir():
            files.append(argument)
        elif inside := [
            path
            for path in sorted(argument.rglob("*"))
            if path.suffix.lower() in IMAGE_SUFFIXES
            and not any(part.startswith(".") for part in path.relative_to(argument).parts)
            and not (drawings and argument.resolve() != drawings.resolve() == path.parent.resolve())
        ]:
            files += inside
        else:
            raise InputError(f"{argument} holds no images ({' '.join(sorted(IMAGE_SUFFIXES))})")
    return list(dict.fromkeys(files))


def _unused_name(folder: Path, stem: str) -> Path:
    """Never write over a file: cameras reuse names, and the folder may hold originals."""
    names = chain([f"{stem}.jpg"], (f"{stem}-{number}.jpg" for number in count(2)))
    return next(path for name in names if not (path := folder / name).exists())


def _records(file: Path, boxes: "Boxes") -> list[dict[str, Any]]:
    bboxes = boxes.xywh.astype(float).round(2).tolist()
    scores = boxes.scores.astype(float).round(5).tolist()
    return [
        {"file": str(file), "label": label, "score": score, "bbox": bbox}
        for label, score, bbox in zip(boxes.labels, scores, bboxes, strict=True)
    ]
