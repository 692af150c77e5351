import copy

import pytest
import torch
from torch import nn

from uav_training.train.depthwise import speed_up_depthwise


@pytest.mark.parametrize(("side", "stride"), [(3, 1), (5, 2)])
def test_the_quick_gradients_are_torchs_own(side, stride):
    torch.manual_seed(0)
    plain = nn.Conv2d(8, 8, side, stride, side // 2, groups=8, bias=False)
    quick = copy.deepcopy(plain)
    speed_up_depthwise(quick)
    features = torch.randn(2, 8, 9, 12, requires_grad=True)
    outputs = [conv(features) for conv in (plain, quick)]
    assert type(outputs[0].grad_fn) is not type(outputs[1].grad_fn)
    expected, got = (
        torch.autograd.grad(output.sin().sum(), [features, conv.weight])
        for output, conv in zip(outputs, (plain, quick), strict=True)
    )
    torch.testing.assert_close(got, expected)
