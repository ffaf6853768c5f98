"""A second device that is really the CPU, but keeps a GPU's rules."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

AWAY = torch.device("cpu", 1)
_CROSSING = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "_parse_to"}


def is_away(tensor):
    return getattr(tensor.untyped_storage(), "is_away", False)


def _mark(result):
    for tensor in (leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)):
        if tensor.dtype == torch.float64:
            raise RuntimeError("float64 on the device, which Apple's GPU lacks")
        tensor.untyped_storage().is_away = True
    return result


class StrictDevice(TorchFunctionMode):
    """Tensors on `AWAY` meet no others but scalars and indices, and do not become arrays."""

    used = False

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        leaves = tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        away = any(map(is_away, tensors))
        devices = (
            [torch.device("cpu")] if name == "cpu" else [leaf for leaf in leaves if isinstance(leaf, torch.device)]
        )
        if name in _CROSSING:
            return function(*args, **kwargs)
        if devices:
            result = function(*args, **kwargs)
            if isinstance(result, Tensor) and tensors and (devices[0] == AWAY) != away:
                result = result.clone()
            self.used |= devices[0] == AWAY
            return _mark(result) if devices[0] == AWAY else result
        if not away:
            return function(*args, **kwargs)
        if name == "__get__" and function.__self__ is Tensor.device:
            return AWAY
        if name in {"numpy", "__array__"}:
            raise RuntimeError("a tensor on the device became an array without .cpu()")
        if name in {"__getitem__", "__setitem__"} and is_away(args[0]):
            tensors = [each for each in args[2:] if isinstance(each, Tensor)]
        if any(tensor.ndim and tensor.numel() and not is_away(tensor) for tensor in tensors):
            raise RuntimeError(f"{name} got tensors on two devices")
        return _mark(function(*args, **kwargs))
