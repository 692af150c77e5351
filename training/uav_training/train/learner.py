"""What changes during training: the weights, their moving average and the optimisers' state."""

import copy
import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, distributed, nn

from uav_training.checkpoint import STATE_PREFIX
from uav_training.nn.network import Network
from uav_training.recipe import Train
from uav_training.targets import Targets
from uav_training.train.depthwise import speed_up_depthwise
from uav_training.train.muon import Muon

MIN_MUON_SIDE = 32
"""Thinner matrices (stems, depthwise kernels, output layers) are left to AdamW."""


def warmth(settings: Train, progress: float) -> float:
    """How much of the warm-up is done, `progress` (0..1) of the way through the run."""
    return min(1.0, (progress + 1e-4) / settings.warmup_share) if settings.warmup_share else 1.0


def rate_factor(settings: Train, progress: float) -> float:
    """The share of the peak learning rate."""
    warm = warmth(settings, progress)
    left = (1 + math.cos(math.pi * progress)) / 2 if settings.schedule == "cosine" else 1 - progress
    return warm * (settings.final_rate_factor + (1 - settings.final_rate_factor) * left)


def _bf16_pays(device: torch.device, compiled: bool) -> bool:
    """On a CPU it needs the instructions, and the depthwise kernels that compiling brings."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return compiled and torch.cpu._is_avx512_bf16_supported()


class _Objective(nn.Module):
    def __init__(self, network: Network, device: torch.device) -> None:
        super().__init__()
        self.network = network
        settings, on_cpu = network.recipe.train, device.type == "cpu"
        eager = not settings.compile
        self.half_precision = settings.mixed_precision and _bf16_pays(device, settings.compile)
        if on_cpu and settings.compile:
            speed_up_depthwise(network)
        # Compiled apart from the head, the body is shared through torch's cache by related runs.
        # On a CPU, oneDNN's kernels beat the compiled ones.
        self.features = torch.compile(self._features, dynamic=False, disable=eager or on_cpu)
        self.losses = torch.compile(self._losses, dynamic=False, disable=eager)

    def forward(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        return self.losses(self.features(images), targets)

    def _features(self, images: Tensor) -> list[Tensor]:
        with torch.autocast(images.device.type, torch.bfloat16, self.half_precision):
            return list(self.network.neck(self.network.backbone(images)))

    def _losses(self, features: list[Tensor], targets: Targets) -> dict[str, Tensor]:
        with torch.autocast(features[0].device.type, torch.bfloat16, self.half_precision):
            raw = self.network.head(features)
        return dict(self.network.head.loss([level.float() for level in raw], targets))


class Learner:
    """Takes optimiser steps. `average` is the network to score and to keep."""

    def __init__(self, network: Network, device: torch.device) -> None:
        self.settings = settings = network.recipe.train
        self.network = network.to(device).train()
        self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        self.optimizers = _optimizers(network, settings)
        self.objective: nn.Module = _Objective(network, device)
        if distributed.is_initialized():
            self.objective = nn.parallel.DistributedDataParallel(self.objective)
        self.parameters = list(network.parameters())
        states = (module.state_dict().values() for module in (self.average, network))
        pairs = list(zip(*states, strict=True))
        self.averaged = [pair for pair in pairs if pair[0].is_floating_point()]
        self.copied = [pair for pair in pairs if not pair[0].is_floating_point()]

    def step(
        self, images: Tensor, targets: Targets, step: int, progress: float
    ) -> dict[str, Tensor]:
        """Learn from one batch, and return its losses."""
        losses = self.objective(images, targets)
        torch.stack(list(losses.values())).sum().backward()
        nn.utils.clip_grad_norm_(self.parameters, self.settings.clip_norm)
        settings, cold = self.settings, 1 - warmth(self.settings, progress)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak_lr"] * rate_factor(settings, progress)
                group["lr"] += group["first_lr"] * cold
                if settings.optimizer == "sgd" and settings.warmup_momentum is not None:
                    gap = settings.warmup_momentum - settings.momentum
                    group["momentum"] = settings.momentum + gap * cold
            optimizer.step()
            optimizer.zero_grad()
        # The average looks back over a tenth of the steps so far, at most.
        decay = min(self.settings.ema_decay, step / (step + 10))
        torch._foreach_lerp_(
            [a for a, _ in self.averaged], [b for _, b in self.averaged], 1 - decay
        )
        if self.copied:
            torch._foreach_copy_([a for a, _ in self.copied], [b for _, b in self.copied])
        return {name: loss.detach() for name, loss in losses.items()}

    def tensors(self) -> dict[str, Tensor]:
        """The average under the network's own names, and the rest under `STATE_PREFIX`."""
        tensors = dict(self.average.state_dict())
        tensors |= self.network.state_dict(prefix=f"{STATE_PREFIX}live/")
        for number, optimizer in enumerate(self.optimizers):
            for index, slots in optimizer.state_dict()["state"].items():
                tensors |= {f"{STATE_PREFIX}{number}/{index}/{k}": v for k, v in slots.items()}
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        """The inverse of `tensors`."""
        self.average.load_state_dict({key: tensors[key] for key in self.average.state_dict()})
        live = {key: tensors[f"{STATE_PREFIX}live/{key}"] for key in self.network.state_dict()}
        self.network.load_state_dict(live)
        for number, optimizer in enumerate(self.optimizers):
            weights = [weight for group in optimizer.param_groups for weight in group["params"]]
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, tensor in tensors.items():
                if key.startswith(f"{STATE_PREFIX}{number}/"):
                    index, slot = key.split("/")[-2:]
                    # Fused optimisers need their state laid out in memory as the weight is.
                    like = weights[int(index)] if tensor.ndim else tensor
                    state[int(index)][slot] = torch.empty_like(like).copy_(tensor)
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def _optimizers(network: Network, settings: Train) -> list[torch.optim.Optimizer]:
    sorted_weights = defaultdict(list)
    for name, weight in network.named_parameters():
        decays = weight.ndim > 1
        wide = decays and min(weight.flatten(1).shape) >= MIN_MUON_SIDE and weight.shape[1] > 3
        rate = settings.backbone_rate_factor if name.startswith("backbone.") else 1.0
        first = (settings.warmup_bias_rate or 0.0) * name.endswith(".bias")
        sorted_weights[wide and settings.optimizer == "muon", decays, rate, first].append(weight)
    groups: dict[bool, list[dict[str, Any]]] = {False: [], True: []}
    for (muon, decays, rate, first), weights in sorted_weights.items():
        peak, decay = settings.learning_rate * rate, settings.weight_decay * decays
        groups[muon].append(
            {
                "params": weights,
                "lr": peak,
                "peak_lr": peak,
                "first_lr": first,
                "weight_decay": decay,
            }
        )
    if settings.optimizer == "sgd":
        nesterov = settings.momentum > 0
        return [torch.optim.SGD(groups[False], momentum=settings.momentum, nesterov=nesterov)]
    kind = torch.optim.Adam if settings.optimizer == "adam" else torch.optim.AdamW
    adam = kind(groups[False], betas=(settings.momentum, 0.99), fused=True)
    return [adam, Muon(groups[True])] if groups[True] else [adam]
