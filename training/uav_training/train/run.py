"""One training run, in a folder from which it resumes."""

import json
import math
import time
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from uav_detection.errors import InputError
from uav_training.checkpoint import read_checkpoint, save_network, write_checkpoint
from uav_training.data.batches import Batches
from uav_training.data.pool import Pool
from uav_training.evaluation import score_network
from uav_training.nn.network import Network
from uav_training.recipe import Recipe
from uav_training.targets import Targets
from uav_training.train.inputs import load_start, read_data
from uav_training.train.learner import Learner, rate_factor
from uav_training.train.world import World, join_world

CHECKPOINT = "checkpoint.safetensors"
WEIGHTS = "weights.safetensors"
SUMMARY = "summary.json"
CHECKPOINT_EVERY_S = 60.0
LOG_EVERY_STEPS = 25
MIN_CROPS_PER_EPOCH = 64


@dataclass
class State:
    """How far a run has come. `seconds` leaves out decoding and compiling."""

    step: int = 0
    crops: int = 0
    seconds: float = 0.0
    best_fitness: float = -1.0
    validations_since_best: int = 0
    scores: dict[str, float] = field(default_factory=dict)
    """Those of the weights that were kept."""
    finished: bool = False


def train(
    recipe: Recipe,
    data_root: Path,
    out_dir: Path,
    *,
    world: World | None = None,
    pause_s: float = math.inf,
    pause_at_step: int | None = None,
) -> Path | None:
    """Train, or resume the run in `out_dir`. Returns the weights, or None after a pause.

    `pause_s` is a time on `time.monotonic`'s clock.
    """
    with nullcontext(world) if world else join_world() as world:
        state, tensors = world.agree(
            _read_earlier(recipe, out_dir) if world.leads else (State(), {})
        )
        if not state.finished:
            _Run(recipe, data_root, out_dir, world, state, tensors).go(pause_s, pause_at_step)
    return out_dir / WEIGHTS if state.finished else None


def _read_earlier(recipe: Recipe, out_dir: Path) -> tuple[State, dict[str, Tensor]]:
    if not (out_dir / CHECKPOINT).exists():
        if (out_dir / WEIGHTS).exists():
            raise InputError(f"{out_dir} already holds trained weights: choose another --out")
        return State(), {}
    earlier, tensors, state = read_checkpoint(out_dir / CHECKPOINT)
    free = {"deploy"}  # It plays no part in training.
    if earlier is None or earlier.model_dump(exclude=free) != recipe.model_dump(exclude=free):
        raise InputError(
            f"{out_dir} holds a run with other settings. Repeat them to resume it, or choose "
            f"another --out (with --set init={out_dir / CHECKPOINT} to start from its weights)"
        )
    return State(**state), tensors


class _Run:
    def __init__(
        self,
        recipe: Recipe,
        data_root: Path,
        out_dir: Path,
        world: World,
        state: State,
        tensors: dict[str, Tensor],
    ) -> None:
        self.recipe, self.out_dir, self.world, self.state = recipe, out_dir, world, state
        settings = recipe.train
        torch.manual_seed(settings.seed)
        network = Network(recipe)
        sources, self.validation = read_data(recipe, data_root)
        if not tensors:
            load_start(network)
        out_dir.mkdir(parents=True, exist_ok=True)
        pool = Pool(sources, recipe.augment, out_dir, world.device)
        if not tensors:
            network.notify("prepare", pool.box_sizes_px())
        self.batches = Batches(pool, recipe, world.rank)
        self.learner = Learner(network, world.device)
        if tensors:
            self.learner.restore(tensors)
        elif world.leads:
            self._save()
        self.crops_per_step = settings.batch * world.size
        crops = settings.crops_per_epoch or max(len(pool), MIN_CROPS_PER_EPOCH)
        self.steps_per_epoch = math.ceil(crops / self.crops_per_step)
        self.board = SummaryWriter(str(out_dir), purge_step=state.step + 1) if world.leads else None

    def progress(self) -> float:
        """The share of the run that is done, by steps or by the time budget."""
        settings, state = self.recipe.train, self.state
        by_time = state.seconds / (60 * settings.minutes) if settings.minutes else 0.0
        return min(max(state.step / (self.steps_per_epoch * settings.epochs), by_time), 1.0)

    def go(self, pause_s: float, pause_at_step: int | None) -> None:
        state, settings = self.state, self.recipe.train
        saved_s, first_step, paused = time.monotonic(), state.step, False
        layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        quiet = None if self.world.leads else True
        bar = tqdm(
            None, self.recipe.name, 1.0, initial=self.progress(), bar_format=layout, disable=quiet
        )
        while not (state.finished or paused):
            began_s = time.monotonic()
            losses = self._step()
            epoch, step_in_epoch = divmod(state.step, self.steps_per_epoch)
            scored = step_in_epoch == 0 and epoch % settings.validate_every == 0
            if scored:
                self._validate()
            now_s = time.monotonic()
            state.seconds += now_s - began_s if state.step > first_step + 1 else 0
            paused = now_s > pause_s or state.step == pause_at_step
            state.seconds, paused = self.world.agree((state.seconds, paused))
            stalled = state.validations_since_best >= (settings.patience or math.inf)
            state.finished = self.progress() >= 1 or stalled
            save = state.finished or paused or now_s - saved_s > CHECKPOINT_EVERY_S
            if save or state.step % LOG_EVERY_STEPS == 0:
                bar.set_postfix(self._log(losses) | state.scores, refresh=False)
            if state.finished and not scored:
                self._validate()
            if save and self.world.leads:
                self._save()
                saved_s = time.monotonic()
            bar.update(self.progress() - bar.n)
        bar.close()
        if self.board:
            self.board.close()

    def _step(self) -> dict[str, Tensor]:
        state, device, progress = self.state, self.world.device, self.progress()
        if state.step % self.steps_per_epoch == 0:
            self.learner.network.notify("on_epoch", state.step // self.steps_per_epoch)
        torch.manual_seed(hash((self.recipe.train.seed, state.step, self.world.rank)))
        images, targets = self.batches.make(state.step, progress)
        targets = Targets(*(labels.to(device) for labels in targets))
        losses = self.learner.step(images.to(device), targets, state.step, progress)
        state.step += 1
        state.crops += self.crops_per_step
        return losses

    def _log(self, losses: dict[str, Tensor]) -> dict[str, float]:
        values = {name: float(loss) for name, loss in losses.items()}
        if not math.isfinite(sum(values.values())):
            raise InputError(
                f"the loss diverged by step {self.state.step}: lower the learning rate"
            )
        rate = self.recipe.train.learning_rate * rate_factor(self.recipe.train, self.progress())
        self._chart("train", values | {"learning_rate": rate})
        return values

    def _chart(self, group: str, values: dict[str, float]) -> None:
        if self.board:
            for name, value in values.items():
                self.board.add_scalar(f"{group}/{name}", value, self.state.step)

    def _validate(self) -> None:
        """With early stopping the best weights are kept, and otherwise the latest."""
        if self.validation is None:
            return
        state, scores = self.state, {}
        if self.world.leads:
            report = score_network(self.learner.average, self.validation)
            scores = {"map50": report.map50, "map50_95": report.map50_95}
        scores = self.world.agree(scores)
        self._chart("validation", scores)
        better = sum(scores.values()) > state.best_fitness
        state.best_fitness = max(state.best_fitness, sum(scores.values()))
        state.validations_since_best = 0 if better else state.validations_since_best + 1
        if self.world.leads and (better or self.recipe.train.patience is None):
            state.scores = scores
            save_network(self.learner.average, self.out_dir / WEIGHTS)

    def _save(self) -> None:
        if self.validation is None and self.state.finished:
            save_network(self.learner.average, self.out_dir / WEIGHTS)
        state = asdict(self.state)
        (self.out_dir / SUMMARY).write_text(json.dumps(state, indent=2) + "\n")
        write_checkpoint(self.out_dir / CHECKPOINT, self.recipe, self.learner.tensors(), state)
