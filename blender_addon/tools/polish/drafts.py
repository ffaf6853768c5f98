"""A clip on its way through Polish, and the file that holds it meanwhile."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from supple.core.arrays import Floats
from supple.flesh.field import Dents
from supple.rig.clip import Contact, ShapeKeys

from ...blender.curves import Curves, pack, unpack
from ...blender.disk import whole_file
from ...blender.runner import Report
from ...results.stack import Stage
from ..untangle.freeing import Room

_ARRAYS = ("values", "offsets", "dent_values", "moves", "dent_moves")


@dataclass(frozen=True)
class Draft:
    name: str
    origin: str = ""  # the source and its clip; empty for the character's own clip
    raw: Curves = field(default_factory=dict)  # the plain copy of the source, to compare with
    stages: tuple[Stage, ...] = ()  # those that have been run, but for Jiggle and Dents
    contacts: list[Contact] = field(default_factory=list)
    is_loop: bool = False
    values: Floats | None = None  # (F, reused + new) of the jiggle's keys, at an Amount of 1
    offsets: Floats | None = None  # (new, V, 3), until all clips have agreed on theirs
    figures: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    file: tuple[str, str | None] | None = None  # the source's, and its action there
    room: Room | None = None  # Untangle's first pass, until the second
    dents: Dents | None = None  # until all clips have agreed on their keys
    dent_values: Floats | None = None  # (F, reused + new) of those
    moves: Floats | None = None  # (F, n, 9) of helper bones, in place of `values`
    dent_moves: Floats | None = None  # and of `dent_values`

    @cached_property
    def own_keys(self) -> ShapeKeys:
        """The share of the jiggle that the character's existing keys cannot express."""
        return ShapeKeys(self.offsets, self.values[:, self.values.shape[1] - len(self.offsets) :])

    def save(self, path: Path) -> None:
        about = {name: getattr(self, name) for name in ("name", "origin", "is_loop", "figures", "notes", "file")}
        about |= {"contacts": [asdict(contact) for contact in self.contacts], "raw": pack(self.raw, {})}
        about["stages"] = [
            (each.tool, pack(each.curves, {}), asdict(each.report), each.frames, each.give) for each in self.stages
        ]
        if room := self.room:
            about["room"] = pack(room.curves, {}), room.before, room.notes, [asdict(each) for each in room.lost]
        arrays = {name: array for name in _ARRAYS if (array := getattr(self, name)) is not None}
        arrays |= prefixed("dents", self.dents)
        with whole_file(path) as partial:
            np.savez(partial, about=json.dumps(about, default=lambda number: number.item()).encode(), **arrays)

    @classmethod
    def load(cls, path: Path) -> "Draft":
        with np.load(path) as file:
            about = json.loads(file["about"].item())
            about |= {"contacts": [Contact(**each) for each in about["contacts"]], "raw": unpack(about["raw"], {})}
            about["stages"] = tuple(
                Stage(tool, unpack(curves, {}), Report(**report), frames=tuple(frames), give=give)
                for tool, curves, report, frames, give in about["stages"]
            )
            if "room" in about:
                curves, before, notes, lost = about["room"]
                about["room"] = Room(unpack(curves, {}), before, notes, [Contact(**each) for each in lost])
            return cls(**about, **{name: file.get(name) for name in _ARRAYS}, dents=cls.load_dents(path))

    @staticmethod
    def load_dents(path: Path) -> Dents | None:
        with np.load(path) as file:
            return Dents(**arrays) if (arrays := arrays_of("dents", file)) else None

    @classmethod
    def load_own_keys(cls, path: Path) -> ShapeKeys:
        with np.load(path) as file:
            return cls("", values=file["values"], offsets=file["offsets"]).own_keys


def prefixed(prefix: str, record: Any) -> dict[str, Any]:
    """The arrays of a dataclass, if there is one, to be saved beside others."""
    return {f"{prefix}.{each.name}": getattr(record, each.name) for each in fields(record)} if record else {}


def arrays_of(prefix: str, file: Mapping[str, Any]) -> dict[str, Any]:
    return {name.partition(".")[2]: file[name] for name in file if name.startswith(f"{prefix}.")}
