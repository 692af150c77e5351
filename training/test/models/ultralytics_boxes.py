"""Exports random Ultralytics networks, and gives the boxes that Ultralytics finds with them.

Call it in `peer_process`.
"""

import warnings

import torch
from lively import settle_batch_norm


def export_and_predict(folder, architecture, class_count, options, images):
    """The ONNX file, its class names, and each image's rows of xyxy, score and class."""
    warnings.simplefilter("ignore")
    import ultralytics

    path = _export(ultralytics, folder, architecture, class_count, options)
    peer = ultralytics.YOLO(path, task="detect")
    settings = {"imgsz": options["imgsz"], "device": "cpu", "verbose": False}
    results = [peer.predict(image, **settings)[0] for image in images]
    return path, results[0].names, [result.boxes.data.numpy() for result in results]


def _export(ultralytics, folder, architecture, class_count, options):
    """Export a network with random weights, biased so that some cells pass the threshold."""
    torch.manual_seed(0)
    yolo = ultralytics.YOLO(f"{architecture}.yaml")
    settings = yolo.model.args
    yolo.model = ultralytics.nn.tasks.DetectionModel(
        f"{architecture}.yaml", nc=class_count, verbose=False
    )
    yolo.model.args, yolo.model.task = settings, "detect"
    for name, parameter in yolo.model.named_parameters():
        if name.endswith(".2.bias") and "cv3" in name:
            parameter.data.fill_(-1.3)
        elif name.endswith(".2.bias") and "cv2" in name and len(parameter) == 64:
            parameter.data = -torch.arange(16.0).repeat(4) / 2  # Boxes a few cells wide.
    settle_batch_norm(yolo.model)
    for layer in yolo.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.running_var *= 1.1  # Or scores run up to 1, where ties decide suppression.
    yolo.model.pt_path = str(folder / f"{architecture}.pt")
    return yolo.export(format="onnx", simplify=False, **options)
