"""Calling compiled kernels with numpy arrays.

A kernel is a C++ function in the .cpp file that lies beside its caller and has the same name (see kernel.hpp):

    _above = Kernel(__file__, "above")
    indices = _above(points, 1.5)

Inputs are converted to the declared types, which costs a copy unless they have them already. Arrays that are written in
place must have them. A package comes with its libraries; a checkout compiles one again when its source has changed.
A kernel that cannot get memory raises a MemoryError, and may have written only a part of what it writes in place.
With SUPPLE_CHECK_BOUNDS=1, they are compiled to stop at any index that is out of bounds.
"""

import ctypes
import os
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, is_dataclass
from functools import cache, cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..errors import SuppleError
from .compiling import Compiler

Part = TypeVar("Part")
_SLOT = 5  # whole numbers: a value or an address, and four axes
_PARTS_PER_THREAD = 4  # so that threads end together though some frames cost more than others
_NUMBER, _INPUT, _IN_PLACE, _RETURNED_NUMBER, _RETURNED_ARRAY = range(5)  # the roles of a value
_PLAIN = (np.ndarray, int, float)


class _Value(NamedTuple):
    """One parameter or result, as the kernel declares it."""

    role: int
    dtype: np.dtype[Any]
    rank: int
    element: tuple[int, ...]  # the axes of a Vec3 or a Matrix, which follow the rank's

    def slot(self, argument: Any, held: list[np.ndarray]) -> tuple[float, ...] | None:
        """What crosses for an argument, or None if it does not fit. Converted arrays must outlive the call."""
        if self.role == _NUMBER:
            return (argument if self.dtype.kind == "f" else int(argument),)
        if self.role == _INPUT:
            held.append(argument := np.asarray(argument, self.dtype, "C"))
        elif argument.dtype != self.dtype or not argument.flags.carray:
            return None
        shape = argument.shape
        if len(shape) < self.rank or shape[self.rank :] != self.element:
            return None
        return (_address(argument), *shape[: self.rank])

    @property
    def layout(self) -> str:
        """Of its slot, for `struct`."""
        is_float = self.role == _NUMBER and self.dtype.kind == "f"
        filled = "" if self.role > _IN_PLACE else "d" if is_float else "q" * (1 + self.rank)
        return f"{filled}{8 * (_SLOT - len(filled))}x"


class Kernel:
    """Loaded when it is first called. Other threads run during a call."""

    def __init__(self, caller: str, name: str) -> None:
        self._source, self._name = Path(caller).with_suffix(".cpp"), name

    def __call__(self, *arguments: Any) -> Any:
        return self._call([], [], 0, *arguments)

    def given(self, *arguments: Any) -> Callable[..., Any]:
        """With its first arguments converted once, for a short kernel that is called often."""
        return Kernel.all_given([self], *arguments)[0]

    @staticmethod
    def all_given(kernels: Sequence["Kernel"], *arguments: Any) -> list[Callable[..., Any]]:
        """The same, for several whose first parameters are alike."""
        values, held = list(_flattened(arguments)), list[np.ndarray]()
        first, *others = (kernel._signature[0][: len(values)] for kernel in kernels)
        if any(other != first for other in others):
            raise TypeError(f"{', '.join(kernel._name for kernel in kernels)} begin with different parameters")
        numbers = kernels[0]._numbers(first, values, held)
        return [partial(kernel._call, numbers, held, len(values)) for kernel in kernels]

    def _numbers(self, parameters: list[_Value], arguments: Iterable[Any], held: list[np.ndarray]) -> list[float]:
        numbers: list[float] = []
        for parameter, argument in zip(parameters, arguments, strict=True):
            if (slot := parameter.slot(argument, held)) is None:
                given = np.asarray(argument)
                raise TypeError(f"{self._name}: a value is {given.dtype} {given.shape}, and should be {parameter}")
            numbers += slot
        return numbers

    def _call(self, given: list[float], _given_arrays: list[np.ndarray], count: int, *arguments: Any) -> Any:
        (parameters, results), (layout, kind) = self._signature, self._slots
        held: list[np.ndarray] = []
        numbers = self._numbers(parameters[count:], _flattened(arguments), held)
        slots = kind.from_buffer_copy(layout.pack(*given, *numbers))
        if not self._function(slots):
            raise MemoryError(self._name)
        if len(results) <= 1:
            return self._result(results[0], slots, _SLOT * len(parameters)) if results else None
        return tuple(self._result(result, slots, _SLOT * at) for at, result in enumerate(results, len(parameters)))

    @cached_property
    def _slots(self) -> tuple[struct.Struct, type[ctypes.Array[ctypes.c_int64]]]:
        """Made once, for a soft body's step calls some forty kernels."""
        values = [*self._signature[0], *self._signature[1]]
        return struct.Struct("".join(value.layout for value in values)), ctypes.c_int64 * (_SLOT * len(values))

    @cached_property
    def _function(self) -> Callable[[Any], int]:
        return _library(self._source)[f"call_{self._name}"]

    @cached_property
    def _signature(self) -> tuple[list[_Value], list[_Value]]:
        slots = (ctypes.c_int64 * _SLOT)()
        if not _library(self._source)[f"describe_{self._name}"](slots):
            raise MemoryError(self._name)
        table = self._result(_Value(_RETURNED_ARRAY, np.dtype(np.int64), 1, (6,)), slots, 0)
        values = [
            _Value(role, np.dtype(f"{kind:c}{size}"), rank, tuple(filter(None, element)))
            for role, kind, size, rank, *element in table.tolist()
        ]
        taken = sum(value.role <= _IN_PLACE for value in values)
        return values[:taken], values[taken:]

    def _result(self, result: _Value, slots: Any, at: int) -> Any:
        value, length = slots[at : at + 2]
        if result.role == _RETURNED_NUMBER:
            return struct.unpack("d", struct.pack("q", value))[0] if result.dtype.kind == "f" else value
        array = np.empty((length, *result.element), result.dtype)
        ctypes.memmove(array.ctypes.data, value, array.nbytes)
        _library(self._source).supple_release(ctypes.c_void_p(value))
        return array


def in_parallel(work: Callable[[slice], Part], count: int) -> list[Part]:
    """Split `count` independent things, such as frames, between threads, which have all ended when this returns."""
    allowed = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()  # OpenMP also takes a list
    threads = min(count, int(allowed) if allowed.isdecimal() else os.cpu_count() or 1)
    if threads <= 1:
        return [work(slice(0, count))]
    parts = min(count, threads * _PARTS_PER_THREAD)
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, (slice(count * at // parts, count * (at + 1) // parts) for at in range(parts))))


@cache
def _library(source: Path) -> ctypes.CDLL:
    compiler = Compiler()
    path = compiler.library(source)
    if not path.exists():
        if not find_spec("ziglang"):
            raise SuppleError(f"Supple has no {path.name!r}: install it again, in its build for this platform")
        compiler.compile(source)
    return ctypes.CDLL(str(path))


def _address(array: Any) -> int:
    """Through its buffer where ctypes allows that, which takes a quarter of the time."""
    return (
        ctypes.addressof(ctypes.c_char.from_buffer(array))
        if array.size and array.flags.writeable
        else array.ctypes.data
    )


def _flattened(arguments: Iterable[Any]) -> Iterator[Any]:
    for argument in arguments:
        if isinstance(argument, _PLAIN):
            yield argument
        elif hasattr(argument, "_fields"):
            yield from _flattened(argument)
        elif is_dataclass(argument):
            yield from _flattened(getattr(argument, field.name) for field in fields(argument))
        else:
            yield argument
