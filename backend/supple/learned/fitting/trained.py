"""The shipped network."""

import torch

from ...core.weights import read_network, shipped_weights
from .network import KinematicNetwork

FORMAT_VERSION = 1


def trained_network(device: torch.device) -> KinematicNetwork:
    remedy = "install Supple again, or choose the Direct method"
    return read_network(KinematicNetwork, shipped_weights("retarget"), FORMAT_VERSION, device, remedy)
