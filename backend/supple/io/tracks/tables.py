"""CSV: a row for each frame, or a row for each joint of each frame."""

import csv
import re
from collections import Counter

import numpy as np

from ...core.arrays import Floats
from ...core.limits import MOST_BONES, MOST_FRAMES
from .contents import Contents, decode, plain_key

_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
_UNITS = {"m", "cm", "mm", "s", "ms"}
_FRAME_TITLES = ("frame", "frameid", "frameindex", "frameidx", "framenumber", "frames")
_TIME_TITLES = ("time", "times", "t", "timestamp", "seconds", "timems", "timestampms")
_JOINT_TITLES = ("joint", "jointname", "name", "landmark", "keypoint", "bone", "jointid", "jointindex", "landmarkid")
_AXIS_LAST = re.compile(r"(?P<joint>.*?)(?:[\W_]*pos(?:ition)?)?[\W_]*(?P<axis>[xyz])", re.IGNORECASE)
_AXIS_FIRST = re.compile(r"(?P<axis>[xyz])(?:[\W_]+|(?=\d))(?P<joint>.+)", re.IGNORECASE)


def parse_csv(data: bytes) -> Contents:
    titles, rows = _cells(decode(data).replace("\N{MINUS SIGN}", "-"))
    keys = [plain_key(title) for title in titles]

    def column(*names: str) -> list[str] | None:
        return next(([row[keys.index(name)] for row in rows] for name in names if name in keys), None)

    times, frames = column(*_TIME_TITLES), column(*_FRAME_TITLES)
    if (joints := column(*_JOINT_TITLES)) and {"x", "y", "z"} <= set(keys):
        places = _numbers([[row[keys.index(axis)] for axis in "xyz"] for row in rows])
        positions, names = _from_long_rows(joints, places, frames or times)
    else:
        positions, names = _from_wide_rows(titles, rows)
        positions = _with_skipped_frames(positions, frames)
    return Contents({"": positions} | _rate(times, len(positions)), {"": names} if names else {})


def _cells(text: str) -> tuple[list[str], list[list[str]]]:
    """The columns' titles, if it has any, and the rows of numbers."""
    lines = [line for line in text.splitlines() if line.strip(" \t,;\0")]
    sample = "".join(line for line in lines[-6:] if not line.lstrip().startswith("#"))
    delimiter = next((mark for mark in ";\t|," if sample.count(mark) > 3), None)
    split = csv.reader(lines, delimiter=delimiter, skipinitialspace=True) if delimiter else map(str.split, lines)
    rows = [[cell.strip() for cell in row] for row in split]
    is_data = [len(row) > 3 and 2 * sum(map(_is_number, row[:12])) >= len(row[:12]) for row in rows]
    if not any(is_data):
        raise ValueError("it has no rows of numbers")
    first = is_data.index(True)
    if len(rows) > first + 1 and all(cell in ("", str(n), str(n - 1)) for n, cell in enumerate(rows[first])):
        first += 1  # pandas numbers the columns that have no title
    body = [row for row in rows[first:] if not row[0].startswith("#")]
    width = max(map(len, body)) - all(not row[-1] for row in body)
    for number, row in enumerate(body, 1):
        if len(row) < width and any(row[2:]):
            raise ValueError(f"row {number} of its numbers has {len(row)} cells, and others have {width}")
    heads = [(row + [""] * width)[:width] for row in rows[:first] if 2 * len(row) > width]
    heads = [row for row in heads if not {cell.strip("[()]").lower() for cell in row} <= _UNITS | _MISSING]
    return _titles(heads), [(row + [""] * width)[:width] for row in body]


def _titles(heads: list[list[str]]) -> list[str]:
    if not heads:
        return []
    titles = [re.sub(r"\s*[(\[][a-z]{1,7}[)\]]$|^#\s*", "", title, flags=re.IGNORECASE) for title in heads[-1]]
    if len(heads) < 2 or sum(title.lower() == "x" for title in titles) < 2:
        return titles
    joint, joined = "", []
    for above, title in zip(heads[-2], titles, strict=True):  # a joint's name stands over its three axes
        joint = above or joint
        joined.append(f"{joint} {title}" if title.lower() in ("x", "y", "z") else title or above)
    return joined


def _from_wide_rows(titles: list[str], rows: list[list[str]]) -> tuple[Floats, tuple[str, ...]]:
    columns: dict[str, dict[str, int]] = {}
    for index, title in enumerate(titles):
        if found := _AXIS_FIRST.fullmatch(title) or _AXIS_LAST.fullmatch(title):
            columns.setdefault(found["joint"], {})[found["axis"].lower()] = index
    whole = {joint: [axes[axis] for axis in "xyz"] for joint, axes in columns.items() if len(axes) == 3}
    if len(whole) > 1:
        wanted = [index for axes in whole.values() for index in axes]
        return _numbers([[row[index] for index in wanted] for row in rows]).reshape(len(rows), -1, 3), tuple(whole)
    if sum(axes.keys() == {"x", "y"} for axes in columns.values()) > 11:
        raise ValueError("its joints have only X and Y, and Supple needs them in 3D")
    numbers = _numbers(rows)
    for _ in range(2):  # a frame's number, and its time
        is_even = numbers.shape[1] > 1 and len(numbers) > 2 and _counts_evenly(numbers[:, 0])
        numbers = numbers[:, 1:] if is_even and numbers.shape[1] % 3 else numbers
    return numbers, ()


def _from_long_rows(joints: list[str], places: Floats, frames: list[str] | None) -> tuple[Floats, tuple[str, ...]]:
    spellings: dict[str, str] = {}
    joints = [spellings.setdefault(joint.casefold(), joint) for joint in joints]
    names, counts, rows = {name: at for at, name in enumerate(dict.fromkeys(joints))}, Counter[str](), []
    for joint in joints:
        rows.append(counts[joint])
        counts[joint] += 1
    numbers, order = np.unique(_numbers([frames])[0] if frames else rows, return_inverse=True)
    if len(names) > MOST_BONES or len(numbers) * len(names) > 100 * len(places):
        raise ValueError("its rows do not come in frames of the same joints")
    positions = np.full((len(numbers), len(names), 3), np.nan)
    positions[order, [names[joint] for joint in joints]] = places
    return _with_skipped_frames(positions, [str(number) for number in numbers]), tuple(names)


def _with_skipped_frames(positions: Floats, frames: list[str] | None) -> Floats:
    """Estimators write no row for a frame in which they found nobody."""
    steps = np.diff(_numbers([frames])[0]) if frames else np.zeros(0)
    if not len(steps) or not (steps >= 1).all() or np.median(steps) != 1 or steps.sum() >= MOST_FRAMES:
        return positions
    rows = np.append(0, np.cumsum(steps.round())).astype(int)
    spread = np.full((rows[-1] + 1, *positions.shape[1:]), np.nan)
    spread[rows] = positions
    return spread


def _rate(times: list[str] | None, frame_count: int) -> dict[str, Floats]:
    if not times or frame_count < 2 or not all(map(_is_number, times)):
        return {}
    step = np.ptp(_numbers([times])) / (frame_count - 1)
    if not step > 0 or step == 1:
        return {}
    fps = 1000 / step if step > 1 else 1 / step
    return {"fps": np.array(round(fps) if abs(fps - round(fps)) < 0.02 else fps)}


def _counts_evenly(values: Floats) -> bool:
    steps = np.diff(values)
    return bool(steps.min() > 0 and np.percentile(steps, 75) < 1.1 * steps.min())


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", cell))


def _numbers(rows: list[list[str]]) -> Floats:
    def number(cell: str) -> float:
        try:
            return np.nan if cell.lower() in _MISSING else float(cell.replace(",", "."))
        except ValueError:
            raise ValueError(f"it has {cell[:30]!r} where a number should be") from None

    return np.array([[number(cell) for cell in row] for row in rows])
