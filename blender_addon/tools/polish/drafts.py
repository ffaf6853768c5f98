"""A clip on its way through Polish, and the file that holds it meanwhile."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from supple.core.arrays import Floats
from supple.rig.clip import Contact, ShapeKeys

from ...blender.curves import Curves, pack, unpack
from ...blender.disk import whole_file
from ...blender.runner import Report
from ...results.stack import Stage


@dataclass(frozen=True)
class Draft:
    name: str
    origin: str = ""  # the source and its clip; empty for the character's own clip
    raw: Curves = field(default_factory=dict)  # the plain copy of the source, to compare with
    stages: tuple[Stage, ...] = ()  # those that have been run, but for Jiggle
    contacts: list[Contact] = field(default_factory=list)
    is_loop: bool = False
    values: Floats | None = None  # (F, reused + new) of the jiggle's keys, at an Amount of 1
    offsets: Floats | None = None  # (new, V, 3), until all clips have agreed on theirs
    figures: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    file: tuple[str, str | None] | None = None  # the source's, and its action there

    @property
    def own_keys(self) -> ShapeKeys:
        """The share of the jiggle that the character's existing keys cannot express."""
        return ShapeKeys(self.offsets, self.values[:, self.values.shape[1] - len(self.offsets) :])

    def save(self, path: Path) -> None:
        about = {name: getattr(self, name) for name in ("name", "origin", "is_loop", "figures", "notes", "file")}
        about |= {"contacts": [asdict(contact) for contact in self.contacts], "raw": pack(self.raw, {})}
        about["stages"] = [(each.tool, pack(each.curves, {}), asdict(each.report), each.frames) for each in self.stages]
        arrays: dict[str, Any] = {
            name: array for name in ("values", "offsets") if (array := getattr(self, name)) is not None
        }
        with whole_file(path) as partial:
            np.savez(partial, about=json.dumps(about, default=lambda number: number.item()).encode(), **arrays)

    @classmethod
    def load(cls, path: Path) -> "Draft":
        with np.load(path) as file:
            about = json.loads(file["about"].item())
            about |= {"contacts": [Contact(**each) for each in about["contacts"]], "raw": unpack(about["raw"], {})}
            about["stages"] = tuple(
                Stage(tool, unpack(curves, {}), Report(**report), frames=tuple(frames))
                for tool, curves, report, frames in about["stages"]
            )
            return cls(**about, values=file.get("values"), offsets=file.get("offsets"))
