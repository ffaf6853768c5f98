"""Reading Gaussians from any of their formats."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ...core.errors import SuppleError
from .compressed import decompress
from .gaussians import CENTRE, Gaussians
from .ply import read_header, read_tables
from .spz import read_spz


def read_gaussians(path: Path) -> Gaussians:
    """From a standard PLY of any degree, a compressed PLY, or an .spz. Those without a place are left out."""
    with _reading(path):
        if path.suffix.lower() == ".spz":
            gaussians = read_spz(path.name, path.read_bytes())
        elif "packed_position" in (tables := read_tables(path))["vertex"].dtype.names:
            gaussians = decompress(path.name, tables)
        else:
            rows = tables["vertex"].astype(tables["vertex"].dtype.newbyteorder("="), copy=False)
            gaussians = Gaussians(path.name, {name: rows[name] for name in rows.dtype.names or ()})
    is_placed = np.isfinite(gaussians.stacked(CENTRE)).all(1)
    if not is_placed.any():
        raise SuppleError(f"{path.name!r} holds no Gaussians: export it again")
    return (
        gaussians
        if is_placed.all()
        else Gaussians(path.name, {name: column[is_placed] for name, column in gaussians.columns.items()})
    )


def holds_gaussians(path: Path) -> bool:
    """By its suffix or its header. A PLY of any kind that is shorter than its header promises is refused."""
    if path.suffix.lower() != ".ply":
        return path.suffix.lower() == ".spz"
    with _reading(path), path.open("rb") as file:
        return any({"rot_3", "packed_position"} & set(element.fields) for element in read_header(file).elements)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, EOFError, struct.error, zlib.error) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise SuppleError(
            f"Cannot read {path.name!r} ({cause}): it may be damaged or cut off; export it again"
        ) from error
