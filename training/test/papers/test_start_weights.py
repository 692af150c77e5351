"""Starting from other weights. Ultralytics is only called, as a black box."""

import pytest
import torch
import ultralytics_outputs
from safetensors.torch import save_file

from uav_detection.errors import InputError
from uav_training.checkpoint import save_network
from uav_training.nn.network import Network
from uav_training.nn.weights import load_start_weights
from uav_training.recipe import load_recipe


@pytest.fixture(scope="module")
def peer(peer_process, tmp_path_factory):
    """A folder with each network's state dict, and its (images, neck maps, decoded rows)."""
    folder = tmp_path_factory.mktemp("peer")
    for name in ("yolov8s", "yolov5s"):
        peer_process.submit(ultralytics_outputs.save, name, folder).result()
    return folder


def assert_equal_outputs(network, images, centres_and_sizes, scores):
    boxes, own_scores = network.head.decode(network.eval()(images))
    own = torch.cat([(boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]], -1)
    torch.testing.assert_close(own, centres_and_sizes, atol=0.01, rtol=0)
    torch.testing.assert_close(own_scores, scores, atol=0, rtol=1e-3)


def test_yolov8s_gives_equal_outputs_for_equal_weights(peer):
    images, _, rows = torch.load(peer / "yolov8s-outputs.pt")
    network = Network(load_recipe("yolov8s"))
    assert load_start_weights(network, peer / "yolov8s.pt") == []
    assert_equal_outputs(network, images, *rows.split([4, 10], -1))


def test_yolov5s_gives_equal_outputs_for_equal_weights(peer, tmp_path):
    """The package's YOLOv5s has the original backbone and neck. Its anchor head is added here."""
    images, features, _ = torch.load(peer / "yolov5s-outputs.pt")
    state = torch.load(peer / "yolov5s.pt")
    state = {key: value for key, value in state.items() if not key.startswith("model.24.")}
    anchors_cells = state["model.24.anchors"] = 1 + 4 * torch.rand(3, 3, 2)
    rows = []
    for level, (stride, maps) in enumerate(zip((8, 16, 32), features, strict=True)):
        layer = torch.nn.Conv2d(maps.shape[1], 18, 1)
        state |= layer.state_dict(prefix=f"model.24.m.{level}.")
        y, x = torch.meshgrid(*map(torch.arange, maps.shape[2:]), indexing="ij")
        outputs = layer(maps).sigmoid().split(6, 1)
        for values, (width, height) in zip(outputs, anchors_cells[level], strict=True):
            tx, ty, tw, th, objectness, person = values.unbind(1)
            cells = [
                2 * tx - 0.5 + x,
                2 * ty - 0.5 + y,
                (2 * tw) ** 2 * width,
                (2 * th) ** 2 * height,
            ]
            columns = [*(stride * value for value in cells), objectness * person]
            rows.append(torch.stack(columns, -1).flatten(1, 2))
    save_file(state, tmp_path / "start.safetensors")
    network = Network(load_recipe("yolov5s"))
    assert load_start_weights(network, tmp_path / "start.safetensors") == []
    assert_equal_outputs(network, images, *torch.cat(rows, 1).split([4, 1], -1))


def test_dronescan_starts_with_the_boxes_of_the_yolov8s_that_it_loads(peer):
    images, _, rows = torch.load(peer / "yolov8s-outputs.pt")
    network = Network(load_recipe("dronescan")).eval()
    load_start_weights(network, peer / "yolov8s.pt")
    boxes = network.head.decode(network(images))[0][:, 16 * 24 :]
    sizes = rows[..., 2:4]
    torch.testing.assert_close(boxes[..., 2:] - boxes[..., :2], sizes, atol=0.01, rtol=0)


def test_weights_of_another_width_are_refused(peer):
    with pytest.raises(InputError, match="does not fit the backbone"):
        load_start_weights(
            Network(load_recipe("yolov8s", ["backbone.width=16"])), peer / "yolov8s.pt"
        )


def test_other_classes_keep_all_but_the_last_class_layers(tmp_path):
    save_network(Network(load_recipe("yolov8s", ["backbone.width=8"])), tmp_path / "a.safetensors")
    network = Network(load_recipe("yolov8s", ["backbone.width=8", "classes=[person]"]))
    assert load_start_weights(network, tmp_path / "a.safetensors") == [
        f"head.classes.{stride}.2.{kind}" for stride in (8, 16, 32) for kind in ("weight", "bias")
    ]


def test_a_pickled_model_is_refused_with_the_way_to_convert_it(tmp_path):
    torch.save({"model": torch.nn.Linear(1, 1)}, tmp_path / "whole.pt")
    network = Network(load_recipe("yolov8s", ["backbone.width=8"]))
    with pytest.raises(InputError, match=r"state_dict\(\)"):
        load_start_weights(network, tmp_path / "whole.pt")
