"""`uav-train eval`: scores a checkpoint or an ONNX model on labelled images."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from uav_detection.errors import InputError

if TYPE_CHECKING:
    from uav_training.evaluation.matching import WorkingPoint

FALSE_ALARMS_PER_IMAGE = (0.5, 2.0)


def command(
    model: Annotated[str, typer.Argument(help="rescue, aerial, an ONNX file or a checkpoint.")],
    data: Annotated[Path, typer.Option(help="Labelled images: VisDrone, VOC, YOLO or COCO.")],
    split: Annotated[str, typer.Option(help="The part to score, if the data has parts.")] = "val",
    gsd: Annotated[float | None, typer.Option(help="Metres per pixel, if known.")] = None,
    min_score: Annotated[
        float | None,
        typer.Option(min=0.01, max=1, help="Working threshold; by default the model's own."),
    ] = None,
    false_alarms: Annotated[
        list[float] | None,
        typer.Option(min=0, max=500, help="Give recall at this many false alarms an image."),
    ] = None,
    iou: Annotated[
        float, typer.Option(min=0.01, max=1, help="The overlap that finds an object (not for mAP).")
    ] = 0.5,
    grid: Annotated[bool, typer.Option(help="Search the score and NMS thresholds.")] = False,
    tta: Annotated[bool, typer.Option(help="Fuse mirrored and rescaled views.")] = False,
    plots: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw curves and the confusion matrix here.")
    ] = None,
    json_file: Annotated[Path | None, typer.Option("--json", metavar="FILE")] = None,
    backend: Annotated[str, typer.Option(help="For ONNX: auto, or a back end.")] = "auto",
) -> None:
    """Score a model: mAP by class and size, and what it finds at its working threshold."""
    from uav_training.data.readers import read_dataset
    from uav_training.evaluation import average_precision, load_detector
    from uav_training.evaluation.matching import confusion_matrix, curves
    from uav_training.evaluation.predictions import finder, read_images

    if json_file and json_file.suffix.lower() in (".onnx", ".safetensors"):
        raise InputError(f"--json needs the name of a JSON file to write, not {json_file}")
    for folder in filter(None, [plots, json_file and json_file.parent]):
        folder.mkdir(parents=True, exist_ok=True)
    detector = load_detector(model, backend)
    dataset = read_dataset(data, split.lower()).with_classes(detector.info.class_names)
    find = finder(detector, gsd_m_per_px=gsd, tta=tta)
    found = [find(bgr) for bgr in read_images(dataset, progress=True)]

    scores = average_precision(dataset, found)
    overall, by_class = curves(dataset, found, iou)
    working = overall.at(min_score or detector.min_score)
    matrix = confusion_matrix(dataset, found, working.min_score, iou)
    limits = {n: overall.at_false_alarms(n) for n in false_alarms or FALSE_ALARMS_PER_IMAGE}

    print(
        f"{detector.info.name} on {detector.backend}: "
        f"{len(found)} images, {working.objects} objects"
    )
    print(f"\n{'':<20}{'mAP50':>8}{'mAP50-95':>10}")
    sizes = {f"{size} boxes": pair for size, pair in scores.by_size.items()}
    for name, pair in [
        ("all", (scores.map50, scores.map50_95)),
        *scores.by_class.items(),
        *sizes.items(),
    ]:
        print(f"{name:<20}{pair[0]:>8.1f}{pair[1]:>10.1f}")
    print()
    _print_point("working threshold", working)
    _print_point("best F1", overall.best_f1())
    for limit, point in limits.items():
        _print_point(f"at most {limit:g} false an image", point)

    report: dict[str, Any] = {
        "model": detector.info.name,
        "backend": detector.backend,
        "images": len(found),
        **asdict(scores),
        "working": asdict(working),
        "best_f1": asdict(overall.best_f1()),
        "at_false_alarms": {f"{limit:g}": asdict(point) for limit, point in limits.items()},
        "confusion": {"classes": [*dataset.class_names, "background"], "counts": matrix.tolist()},
    }
    if grid:
        from uav_training.evaluation.grid import grid_search

        points = grid_search(detector, dataset, gsd_m_per_px=gsd, tta=tta, min_iou=iou)
        report["grid"] = list(map(asdict, points))
        by_map, by_f1 = max(points, key=lambda p: p.map50), max(points, key=lambda p: p.working.f1)
        print(f"\nBest of {len(points)} pairs of thresholds; confirm them on other data:")
        _print_point(f"mAP50 {by_map.map50:.1f} at NMS IoU {by_map.nms_iou}", by_map.working)
        _print_point(f"F1 {by_f1.working.f1:.3f} at NMS IoU {by_f1.nms_iou}", by_f1.working)
    if plots:
        from uav_training.evaluation.plots import plot_confusion, plot_curves

        plot_curves(overall, by_class, plots)
        plot_confusion(matrix, dataset.class_names, plots)
    if json_file:
        json_file.write_text(json.dumps(report, indent=1) + "\n")


def _print_point(title: str, point: "WorkingPoint") -> None:
    print(
        f"{title:<28} score {point.min_score:.3f}: found {point.found} ({point.recall:.1%}), "
        f"precision {point.precision:.1%}, {point.false_alarms_per_image:.2f} false an image"
    )
