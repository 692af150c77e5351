"""Depthwise convolutions that train quickly on a CPU.

PyTorch's own backward pass has no direct kernel for those wider than 3, and takes ten times as
long as this one.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def speed_up_depthwise(network: nn.Module) -> None:
    """Give the plain depthwise convolutions the quick backward pass. Needs a C++ compiler."""
    for module in network.modules():
        if isinstance(module, nn.Conv2d) and _is_plain_depthwise(module):
            module.forward = partial(_forward, module)  # type: ignore[method-assign]


def _is_plain_depthwise(conv: nn.Conv2d) -> bool:
    side, stride = conv.kernel_size[0], conv.stride[0]
    shape = conv.kernel_size, conv.stride, conv.padding, conv.dilation
    return (
        type(conv) is nn.Conv2d
        and conv.groups == conv.in_channels == conv.out_channels
        and conv.bias is None
        and shape == ((side, side), (stride, stride), ((side - 1) / 2,) * 2, (1, 1))
    )


def _forward(conv: nn.Conv2d, features: Tensor) -> Tensor:
    return _Depthwise.apply(features, conv.weight, conv.stride[0])  # type: ignore[no-any-return]


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, stride: int) -> Tensor:
        context.save_for_backward(features, weight)
        context.stride = stride
        return _convolve(features, weight, stride)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        features, weight = context.saved_tensors
        stride, side = context.stride, weight.shape[-1]
        spread = gradient
        if stride > 1:
            spread = torch.zeros_like(features)
            spread[..., ::stride, ::stride] = gradient
        padded = functional.pad(features, [side // 2] * 4)
        tap_gradients = _compiled_tap_gradients()
        with torch._dynamo.config.patch(recompile_limit=64):  # one kernel for each layer's shape
            taps = tap_gradients(padded, gradient, side, stride)
        return _convolve(spread, weight.flip(2, 3), 1), taps.view_as(weight), None


def _convolve(features: Tensor, weight: Tensor, stride: int) -> Tensor:
    weight = weight.to(features.dtype)
    return functional.conv2d(features, weight, None, stride, weight.shape[-1] // 2, 1, len(weight))


@cache
def _compiled_tap_gradients() -> Callable[[Tensor, Tensor, int, int], Tensor]:
    """Not a decorator, which would load the compiler with this module."""
    return torch.compile(_tap_gradients, dynamic=False)


def _tap_gradients(padded: Tensor, gradient: Tensor, side: int, stride: int) -> Tensor:
    """[C, side * side]: each tap's input times the output's gradient, summed."""
    rows, columns = gradient.shape[2:]
    shifted = [
        padded[..., top::stride, left::stride][..., :rows, :columns]
        for top in range(side)
        for left in range(side)
    ]
    sums = [(inputs.float() * gradient.float()).sum((2, 3)) for inputs in shifted]
    return torch.stack(sums, 2).sum(0)
