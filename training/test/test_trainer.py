"""The training loop, through real folders, checkpoints and commands."""

import json
import math
import os
import subprocess
import sys

import pytest
import torch
import yaml
from safetensors.torch import save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from uav_detection import Detector
from uav_detection.errors import InputError
from uav_training.checkpoint import load_network, read_checkpoint, save_network
from uav_training.compose.folder import compose_folder, gather_materials
from uav_training.data.readers import read_dataset
from uav_training.evaluation import average_precision, predict
from uav_training.nn.network import Network
from uav_training.recipe import load_recipe
from uav_training.train.muon import Muon
from uav_training.train.run import CHECKPOINT, SUMMARY, WEIGHTS, train

TINY = ["augment.crop_px=64", "train.batch=4", "train.crops_per_epoch=12", "train.epochs=2"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """A pack whose every folder holds composed scenes."""
    root = tmp_path_factory.mktemp("pack")
    compose_folder(gather_materials([], []), root / "visdrone/train", 3, seed=1)
    compose_folder(gather_materials([], []), root / "visdrone/val", 1, seed=2)
    for name in ("aerial", "aerial-large"):
        save_network(Network(load_recipe("aerial")), root / "start" / f"{name}.safetensors")
    return root


def recipe(data, *changes):
    start = data / "start/aerial.safetensors"
    return load_recipe("aerial", [*TINY, "classes=[person]", f"init={start}", *changes])


def command(*arguments, launcher=()):
    return subprocess.run(
        [sys.executable, *launcher, "-m", "uav_training.cli", *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ
        | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"},
        timeout=900,
    )


def summary(folder):
    return json.loads((folder / SUMMARY).read_text())


def chart(folder, tag):
    return [event.value for event in EventAccumulator(str(folder)).Reload().Scalars(tag)]


@pytest.mark.parametrize("optimizer", ["adamw", "sgd", "muon"])
def test_a_resumed_run_ends_with_the_very_same_weights(data, tmp_path, optimizer):
    settings = recipe(data, f"train.optimizer={optimizer}", "data.val=null", "data.val_share=0")
    train(settings, data, tmp_path / "whole")
    assert train(settings, data, tmp_path / "pieces", pause_at_step=2) is None
    assert train(settings, data, tmp_path / "pieces") == tmp_path / "pieces" / WEIGHTS
    whole, pieces = (read_checkpoint(tmp_path / run / CHECKPOINT)[1] for run in ("whole", "pieces"))
    start = read_checkpoint(data / "start/aerial.safetensors")[1]
    assert not torch.equal(whole["neck.lateral.0.0.weight"], start["neck.lateral.0.0.weight"])
    assert whole.keys() == pieces.keys()
    assert all(torch.equal(whole[name], pieces[name]) for name in whole)


def test_a_time_budget_still_finishes_the_decay(data, tmp_path):
    settings = recipe(
        data, "train.epochs=100000", "train.validate_every=100000", "train.minutes=0.02"
    )
    train(settings, data, tmp_path)
    assert summary(tmp_path)["step"] < 1000
    final_rate = settings.train.learning_rate * settings.train.final_rate_factor
    assert chart(tmp_path, "train/learning_rate")[-1] == pytest.approx(final_rate)


def test_a_run_that_stops_improving_stops_early(data, tmp_path):
    stuck = ["train.learning_rate=1e-12", "train.validate_every=1", "train.patience=2"]
    train(recipe(data, "train.epochs=50", *stuck), data, tmp_path)
    assert summary(tmp_path)["step"] == 3 * 3
    assert len(chart(tmp_path, "validation/map50")) == 3


def test_an_earlier_run_is_never_overwritten(data, tmp_path):
    weights = train(recipe(data), data, tmp_path)
    before = weights.read_bytes()
    with pytest.raises(InputError, match="other settings"):
        train(recipe(data, "train.seed=1"), data, tmp_path)
    assert train(recipe(data), data, tmp_path).read_bytes() == before
    assert train(recipe(data, "deploy.working_score=0.9"), data, tmp_path).read_bytes() == before


def test_training_on_the_validation_pictures_is_refused(data, tmp_path):
    with pytest.raises(InputError, match="both the training and the validation"):
        train(recipe(data, "data.val=visdrone/train"), data, tmp_path)


def test_damaged_and_newer_checkpoints_are_refused(data, tmp_path):
    path = tmp_path / "x.safetensors"
    path.write_bytes((data / "start/aerial.safetensors").read_bytes()[:-9])
    with pytest.raises(InputError, match="not a whole"):
        load_network(path)
    save_file({"a": torch.ones(1)}, path, {"uav_training": '{"format_version": 99}'})
    with pytest.raises(InputError, match="format 99"):
        load_network(path)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", "train.epoch"),
        ("train.batch=0", "train.batch"),
        ("batch", "must look like"),
    ],
)
def test_a_mistyped_setting_is_named(override, message):
    with pytest.raises(InputError, match=message):
        load_recipe("aerial", [override])


def test_muon_steps_along_the_gradients_singular_vectors():
    torch.manual_seed(0)
    weights = [torch.zeros(shape, requires_grad=True) for shape in [(8, 4, 3, 3), (40, 6)]]
    for weight in weights:
        weight.grad = torch.randn(weight.shape)
    Muon([{"params": weights, "lr": 1.0, "weight_decay": 0.0}]).step()
    for weight in weights:
        left, _, right = torch.linalg.svd(weight.grad.flatten(1), full_matrices=False)
        step = -weight.detach().flatten(1) / (0.2 * math.sqrt(max(weight.flatten(1).shape)))
        inner = left.T @ step @ right.T
        assert (inner - inner.diag().diag()).abs().max() < 1e-4
        assert ((inner.diag() > 0.6) & (inner.diag() < 1.25)).all()


def test_two_processes_share_one_run_through_torchrun(data, tmp_path):
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe(data).model_dump(mode="json")))
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    arguments = ["train", tmp_path / "recipe.yaml", "--data", data, "--out", tmp_path / "run"]
    result = command(*arguments, launcher=launcher)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Weights:") == 1
    assert (summary(tmp_path / "run")["step"], summary(tmp_path / "run")["crops"]) == (4, 32)
    assert load_network(tmp_path / "run" / WEIGHTS).recipe.classes == ["person"]


def test_one_command_fine_tunes_the_shipped_model_on_a_folder(data, tmp_path):
    changes = [f"--set={change}" for change in [*TINY, "data.train=[{scale: 1}]"]]
    result = command("train", "finetune", "--data", data / "visdrone", "--out", tmp_path, *changes)
    assert result.returncode == 0, result.stderr
    held_out = read_dataset(data / "visdrone/val")
    shipped = average_precision(held_out, predict(Detector("rescue"), held_out)).map50
    assert summary(tmp_path)["scores"]["map50"] > 0.6 * shipped > 10


def test_ship_makes_both_models_in_resumable_pieces(data, tmp_path):
    compose_folder(gather_materials([], []), data / "heridal/train", 1, seed=3)
    changes = [f"--set={change}" for change in [*TINY, "classes=[person]"]]
    arguments = ["ship", data, "--out", tmp_path, "--scenes", 2, *changes]
    assert "Paused" in command(*arguments, "--pause-after", 0).stdout
    assert summary(tmp_path / "aerial")["step"] == 1
    result = command(*arguments)
    assert result.returncode == 0, result.stderr
    for name in ("aerial", "rescue"):
        assert Detector(tmp_path / f"{name}.onnx").info.name == name
        assert summary(tmp_path / name)["scores"].keys() == {"map50", "map50_95"}
