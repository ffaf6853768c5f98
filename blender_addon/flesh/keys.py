"""Putting flesh into a result, as shape keys and their curves."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from bpy.types import Action, Object

from supple.core.arrays import Floats
from supple.core.errors import SuppleError
from supple.rig.clip import ShapeKeys

from ..blender.copies import check_takes_keys
from ..blender.curves import CYCLIC, Curve
from ..blender.helpers import foreign_helpers
from ..blender.meshes import add_key, find_key, read_offsets
from ..blender.objects import character_meshes
from ..read.characters import Binding
from ..results import key_pool
from ..results.records import check_version
from ..results.writing import join_keys
from ..write.additions import check_can_add
from .timing import Timing


@dataclass(eq=False)
class KeySet:
    """The keys that one run's clips share: some that the character has, and new ones, which the first write names."""

    group: str
    reused: list[str]
    offsets: Floats  # (K, V, 3) of the new keys, rest space
    is_shared: bool = True  # or else there is one for each frame
    lift: Callable[[Floats], Floats] | None = None  # to values without a sign, where the keys have a counterweight
    _names: list[str] = field(default_factory=list)
    _growth: dict[str, float] = field(default_factory=dict)

    def write(
        self,
        binding: Binding,
        result: Action,
        timing: Timing,
        values: Floats,
        *,
        opposites: bool = False,
    ) -> None:
        """From (frames, reused + K) values. With `opposites`, negative ones play on keys of their own."""
        rig = binding.rig.get()
        values = self.lift(values) if self.lift else values
        self._names = self._names or key_pool.unused_names(rig, self.group, len(self.offsets), shared=self.is_shared)
        names, (frames, values) = self.reused + self._names, timing.faded(values)
        for part in binding.parts:
            obj = part.get()
            # Replacing a result deletes the keys that no clip uses yet, so a later clip may have to add them again.
            for name, offsets in zip(self._names, self.offsets, strict=True):
                if not find_key(obj, name) and offsets[part.vertices].any():
                    add_key(obj, name, part.to_mesh(offsets))
            tracks = {
                name: track / self._growth.get(name, 1.0)
                for name, track in zip(names, values.T, strict=True)
                if find_key(obj, name)
            }
            if opposites and not self.lift:
                tracks = _split_signs(obj, tracks)
            if obj.data.shape_keys:
                join_keys(rig, result, obj.data.shape_keys)
            for name, track in tracks.items():
                # A key that is zero nearly everywhere needs only the keyframes round its own.
                needed = np.convolve(track != 0, [1, 1, 1])[1:-1] > 0
                needed[[0, -1]] = True
                curve = Curve.linear(frames[needed], track[needed], self.group, CYCLIC * timing.repeats)
                key_pool.write_key_curve(result, find_key(obj, name), curve)
        self.note_growth(key_pool.fit_values_to_sliders(rig, result, self.group))

    def note_growth(self, growth: dict[str, float]) -> None:
        """Keys that were enlarged for one clip need lower values in the next."""
        self._growth |= {name: factor * self._growth.get(name, 1.0) for name, factor in growth.items()}


def played_keys(reusable: Floats, new: Floats, values: Floats, timing: Timing, frames: Floats) -> ShapeKeys | None:
    """As they will play on these frames, once they are written."""
    offsets = np.concatenate([reusable, new]) if len(reusable) else new  # which may be a hundred megabytes
    return ShapeKeys(offsets, timing.played(values, frames)) if values.size else None


def together(*parts: ShapeKeys | None) -> ShapeKeys | None:
    if not (given := list(filter(None, parts))):
        return None
    return ShapeKeys(np.concatenate([each.offsets for each in given]), np.hstack([each.values for each in given]))


def wants_bones(rig: Object) -> bool:
    return bool(rig.supple_jiggle.flesh == "BONES")


def check_bakeable(rig: Object) -> None:
    if wants_bones(rig):
        _check_helpable(rig)
    for result in key_pool.fleshed_results(rig):
        check_version(result)
    for obj in character_meshes(rig):
        check_takes_keys(obj)


def bake_warnings(rig: Object) -> list[str]:
    """What keeps the flesh from playing as it was made."""
    notes = [
        f"Shape Key Lock hides the jiggle and the dents of {obj.name!r}: unpin it"
        for obj in character_meshes(rig)
        if obj.show_only_shape_key and not wants_bones(rig)
    ]
    if doubled := key_pool.foreign_flesh(rig):
        notes.append(
            f"{doubled[0]!r} plays an imported jiggle or dent, which this one adds to: "
            "delete its old Jiggle and Dent shape keys"
        )
    if imported := foreign_helpers(rig):
        notes.append(
            f"{imported[0]!r} and its like play an imported jiggle, which this one adds to: delete their keyframes"
        )
    return notes


def _check_helpable(rig: Object) -> None:
    check_can_add(rig)
    for obj in character_meshes(rig):
        if any(m.type == "ARMATURE" and m.object == rig and m.use_bone_envelopes for m in obj.modifiers):
            raise SuppleError(
                f"{obj.name!r} is skinned by envelopes, which helper bones cannot take over: "
                "untick Bone Envelopes in its Armature modifier, or set Flesh to Shape Keys"
            )


def _split_signs(obj: Object, tracks: dict[str, Floats]) -> dict[str, Floats]:
    """Play each key's negative values on its opposite."""
    split = {}
    for name, track in tracks.items():
        split[name] = np.maximum(track, 0.0)
        if track.min() < 0:
            split[name + key_pool.OPPOSITE] = np.maximum(-track, 0.0)
            if not find_key(obj, name + key_pool.OPPOSITE):
                add_key(obj, name + key_pool.OPPOSITE, -read_offsets(find_key(obj, name)))
    return split
