"""What a model file computes, written in torch: uint8 pixels in, the best cells' boxes out."""

import torch
from torch import Tensor, nn

from uav_detection.detect.model_info import MIN_INPUT_PX, ModelInfo
from uav_training.export.stem import fold_stem, to_network_input
from uav_training.nn.cost import deployed
from uav_training.nn.network import Network

BEST_CELLS = 3000
"""TensorRT's TopK takes 3840 at most."""
_FILLER_KEY = -1e4


def model_info(network: Network, precision: str = "fp32") -> ModelInfo:
    """The metadata for a network's file."""
    recipe = network.recipe
    return ModelInfo(
        name=recipe.name,
        class_names=tuple(recipe.classes),
        size_multiple_px=network.size_multiple_px,
        any_angle=recipe.augment.rotate_deg == 180,
        precision=precision,
        **recipe.deploy.model_dump(),
    )


def best_cells(head: nn.Module, raw: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Boxes [1, K, 4] and scores [1, K, C] of one image's best cells, best first.

    A head with `decode_best(raw, pick)` decodes only those. K is fixed, as CUDA graphs need, so a
    small image's list is filled up with scores of zero.
    """
    real: list[Tensor] = []

    def pick(keys: Tensor) -> Tensor:
        filler = torch.full((BEST_CELLS,), _FILLER_KEY, device=keys.device)
        best, cells = torch.cat([keys.float(), filler]).topk(BEST_CELLS)
        real.append(best > _FILLER_KEY)
        return cells * real[0]

    if hasattr(head, "decode_best"):
        boxes, scores = head.decode_best(raw, pick)  # type: ignore[operator]
    else:
        boxes, scores = head.decode(raw)  # type: ignore[operator]
        cells = pick(scores[0].amax(1))
        boxes, scores = boxes.index_select(1, cells), scores.index_select(1, cells)
    return boxes, scores * real[0].float()[None, :, None]


class ModelGraph(nn.Module):
    """A fused and pruned copy of a network, with the model file's inputs and outputs."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = deployed(network).cpu().float().requires_grad_(False)
        # In a list, so that it is not registered a second time.
        self._stems = [fold_stem(self.network, MIN_INPUT_PX)]
        self.eval()

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        for stem in filter(None, self._stems):
            stem.image = image
        return best_cells(self.network.get_submodule("head"), self.network(to_network_input(image)))
