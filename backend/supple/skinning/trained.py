"""The shipped network, and the file that holds it."""

from functools import cache
from pathlib import Path

import torch

from ..errors import SuppleError
from ..weights import pack_weights, shipped_weights, unpack_weights
from .network import SkinningNetwork

FORMAT_VERSION = 1


def network_bytes(network: SkinningNetwork) -> bytes:
    return pack_weights(network.state_dict(), {"version": str(FORMAT_VERSION)})


def trained_network(device: torch.device) -> SkinningNetwork:
    return read_network(shipped_weights("skinning"), device)


@cache
def read_network(path: Path, device: torch.device) -> SkinningNetwork:
    remedy = "install Supple again, or choose the Exact basis"
    with torch.random.fork_rng([]):
        network = SkinningNetwork()
    try:
        tensors, about = unpack_weights(path.read_bytes())
        if int(about["version"]) != FORMAT_VERSION:
            raise SuppleError(f"The skinning network in {str(path)!r} belongs to another Supple: {remedy}")
        network.load_state_dict(tensors)
    except OSError as error:
        raise SuppleError(f"The skinning network's weights, {str(path)!r}, are missing: {remedy}") from error
    except (KeyError, ValueError, RuntimeError) as error:
        raise SuppleError(f"The skinning network's weights, {str(path)!r}, are damaged: {remedy}") from error
    return network.requires_grad_(False).to(device)
