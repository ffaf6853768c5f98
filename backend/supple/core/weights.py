"""Learned weights as bytes: safetensors with a checksum, which runs no code when it is read."""

import hashlib
import json
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TypeVar, cast

import torch
from torch import Tensor, nn

from .errors import SuppleError

Network = TypeVar("Network", bound=nn.Module)
_networks: dict[tuple[Path, torch.device], nn.Module] = {}


def shipped_weights(model: str) -> Path:
    """A wheel carries the models inside the package; a checkout has them at its root."""
    package = Path(__file__).parents[1]
    is_checkout = (package.parents[1] / "build.py").exists() and not (package / "models").exists()
    return (package.parents[1] if is_checkout else package) / "models" / model / "weights.safetensors"


def network_bytes(network: nn.Module, version: int) -> bytes:
    return pack_weights(network.state_dict(), {"version": str(version)})


def read_network(kind: type[Network], path: Path, version: int, device: torch.device, remedy: str) -> Network:
    """Frozen, and shared between its callers."""
    if (path, device) in _networks:
        return cast(Network, _networks[path, device])
    with torch.random.fork_rng([]):
        network = kind()
    try:
        tensors, about = unpack_weights(path.read_bytes())
        if int(about["version"]) != version:
            raise SuppleError(f"The network in {str(path)!r} belongs to another Supple: {remedy}")
        network.load_state_dict(tensors)
    except OSError as error:
        raise SuppleError(f"The network's weights, {str(path)!r}, are missing: {remedy}") from error
    except (KeyError, ValueError, RuntimeError) as error:
        raise SuppleError(f"The network's weights, {str(path)!r}, are damaged: {remedy}") from error
    _networks[path, device] = network.requires_grad_(False).eval().to(device)
    return network


def pack_weights(tensors: dict[str, Tensor], about: dict[str, str]) -> bytes:
    tensors = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    data: bytes = safetensors().torch.save(tensors, about | {"checksum": _checksum(tensors)})
    return data


def unpack_weights(data: bytes) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors, and what was said about them. Raises ValueError if they are damaged."""
    library = safetensors()
    try:
        tensors = library.torch.load(data)
        about = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
        if about["checksum"] != _checksum(tensors):
            raise ValueError("wrong checksum")
    except (library.SafetensorError, KeyError, TypeError, RuntimeError) as error:
        raise ValueError("not a file of weights") from error
    return tensors, about


def safetensors() -> ModuleType:
    """Imported late, so that a Blender which brings its own torch can do without it until weights are wanted."""
    try:
        import_module("safetensors.torch")
    except ImportError as error:
        raise SuppleError(
            "Networks and learned fields need the safetensors package: install it into Blender's Python"
        ) from error
    return import_module("safetensors")


def _checksum(tensors: dict[str, Tensor]) -> str:
    return hashlib.sha256(b"".join(tensors[name].numpy().tobytes() for name in sorted(tensors))).hexdigest()
