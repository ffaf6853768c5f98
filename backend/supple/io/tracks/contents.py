"""What a file holds, before it is known what that means."""

import re
from dataclasses import dataclass, field

import numpy as np

from ...core.arrays import Floats

_RATE_KEYS = ("fps", "mocapframerate", "framerate", "rate")


@dataclass(frozen=True)
class Contents:
    arrays: dict[str, Floats]  # of any type; the key is empty for a file that is one array
    joints: dict[str, tuple[str, ...]] = field(default_factory=dict)  # for the arrays that come with names

    def find(self, *keys: str) -> str | None:
        """The first of these that it has, whatever its case and separators."""
        own = {plain_key(key): key for key in reversed(self.arrays)}
        return next((own[key] for key in keys if key in own), None)

    @property
    def fps(self) -> float | None:
        values = self.arrays[key] if (key := self.find(*_RATE_KEYS)) else np.zeros(0)
        is_rate = values.size == 1 and values.dtype.kind in "iuf" and 1 <= values.item() <= 2000
        return float(values.item()) if is_rate else None


def plain_key(key: str) -> str:
    return re.sub(r"[^a-z\d]", "", key.rpartition("/")[2].lower())


def checked_text(values: np.ndarray) -> np.ndarray:
    """numpy takes any four bytes for a letter, and Python then fails on the string. Raises ValueError."""
    if values.dtype.kind == "U":
        values.astype(values.dtype.newbyteorder("<")).tobytes().decode("utf-32-le")
    return values


def decode(data: bytes) -> str:
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        return data.decode("utf-16")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")
