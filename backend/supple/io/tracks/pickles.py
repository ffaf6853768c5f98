"""Reading a pickle as data. Nothing that it names is imported or called: every class is a stand-in of our own."""

import io
import pickle
import pickletools
from typing import Any

import numpy as np
from scipy import sparse

from .contents import checked_text


class _StandIn:
    """Remembers what it was made from, and does nothing."""

    name = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return lambda items=(): dict(items)
        if module.partition(".")[0] not in {"numpy", "scipy", "chumpy", "copy_reg", "copyreg", "_codecs"} and (
            name not in {"object", "set"}
        ):
            raise ValueError(f"it is a pickle that calls {module}.{name}, and Supple never runs a pickle's code")
        return type("StandIn", (_StandIn,), {"name": name})


def read_pickle(data: bytes) -> Any:
    """Containers, numbers, text, numpy and chumpy arrays, and sparse matrices made dense. Raises ValueError."""
    try:
        # The unpickler would clear a table as long as any number that the file names.
        if any("PUT" in code.name and int(number or 0) > len(data) for code, number, _ in pickletools.genops(data)):
            raise pickle.UnpicklingError
        return _value(_Reader(io.BytesIO(data), encoding="latin1").load())
    except (pickle.UnpicklingError, EOFError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError("it is no pickle of plain arrays") from error


def _value(thing: Any) -> Any:
    if isinstance(thing, dict):
        return {str(key): _value(value) for key, value in thing.items()}
    if isinstance(thing, list | tuple):
        return [_value(each) for each in thing]
    if not isinstance(thing, _StandIn):
        return thing
    arguments, state = thing.arguments, thing.state
    match arguments[0].name if thing.name == "_reconstructor" else thing.name:
        case "_reconstruct":
            shape, kind, is_fortran, data = state[-4:]
            if isinstance(data, list):  # of objects
                return _value(data if shape else data[0])
            return _array(data, kind).reshape(shape, order="F" if is_fortran else "C")
        case "_frombuffer":
            return _array(*arguments[:2]).reshape(arguments[2], order=arguments[3])
        case "scalar":
            return _array(arguments[1], arguments[0])[0]
        case "Ch":
            return _value(state["x"])
        case "csc_matrix" | "csr_matrix" | "csc_array" | "csr_array" as name:
            parts = tuple(_value(state[part]) for part in ("data", "indices", "indptr"))
            matrix = (sparse.csc_array if "csc" in name else sparse.csr_array)(parts, shape=state["_shape"])
            matrix.check_format(full_check=True)
            return matrix.toarray()
    return None


def _array(data: Any, kind: _StandIn) -> np.ndarray:
    """Old protocols keep bytes as Latin-1 text. numpy refuses to make objects from a buffer."""
    data = data.arguments[0] if isinstance(data, _StandIn) else data
    dtype = np.dtype(str(kind.arguments[0])).newbyteorder(kind.state[1])
    return checked_text(np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, dtype))
