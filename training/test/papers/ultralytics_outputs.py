"""Saves random Ultralytics networks and their outputs into a folder, as a black box.

Call it in `peer_process`.
"""

import torch


@torch.no_grad()
def save(name, folder):
    """Normalisation is fitted to the images, so that every layer matters."""
    from ultralytics.nn.tasks import DetectionModel

    torch.manual_seed(0)
    images, features = torch.rand(2, 3, 64, 96), []
    peer = DetectionModel(f"{name}.yaml", nc=10, verbose=False)
    for module in peer.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            module.weight.uniform_(0.5, 1.5)
            module.bias.uniform_(-0.2, 0.2)
    peer.train()(images)
    peer.model[-1].register_forward_pre_hook(lambda _, inputs: features.extend(inputs[0]))
    rows = peer.eval()(images)[0].transpose(1, 2)
    torch.save(peer.state_dict(), folder / f"{name}.pt")
    torch.save((images, features, rows), folder / f"{name}-outputs.pt")
