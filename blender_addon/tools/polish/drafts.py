"""A clip on its way through Polish, and the file that holds it meanwhile."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from supple.core.arrays import Floats
from supple.rig.clip import Contact, ShapeKeys

from ...blender.disk import whole_file
from ...write.posing import BoneKeys


@dataclass(frozen=True)
class Draft:
    name: str
    origin: str  # the source and its clip; empty for the character's own clip
    keys: BoneKeys
    contacts: list[Contact] = field(default_factory=list)
    is_loop: bool = False
    values: Floats | None = None  # (F, reused + new) of the jiggle's keys, at an Amount of 1
    offsets: Floats | None = None  # (new, V, 3), until all clips have agreed on theirs
    figures: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    raw: BoneKeys | None = None  # the plain copy of the source, to compare with

    @property
    def own_keys(self) -> ShapeKeys:
        """The share of the jiggle that the character's existing keys cannot express."""
        return ShapeKeys(self.offsets, self.values[:, self.values.shape[1] - len(self.offsets) :])

    def save(self, path: Path) -> None:
        about = {name: getattr(self, name) for name in ("name", "origin", "is_loop", "figures", "notes")}
        about |= {"bones": self.keys.names, "contacts": [asdict(contact) for contact in self.contacts]}
        arrays = {"bases": self.keys.bases, "values": self.values, "offsets": self.offsets}
        if self.raw:
            about["raw_bones"], arrays["raw"] = self.raw.names, self.raw.bases
        with whole_file(path) as partial:
            present: dict[str, Any] = {name: array for name, array in arrays.items() if array is not None}
            np.savez(partial, about=json.dumps(about, default=lambda number: number.item()), **present)

    @classmethod
    def load(cls, path: Path) -> "Draft":
        with np.load(path) as file:
            about = json.loads(str(file["about"]))
            keys, contacts = BoneKeys(about.pop("bones"), file["bases"]), about.pop("contacts")
            about["raw"] = BoneKeys(about.pop("raw_bones"), file["raw"]) if "raw" in file else None
            contacts = [Contact(**contact) for contact in contacts]
            return cls(**about, keys=keys, contacts=contacts, values=file.get("values"), offsets=file.get("offsets"))
