"""Putting polished clips into the scene."""

from bpy.types import Action

from supple.baking.sharing import SharedKeys
from supple.core.arrays import Floats

from ...blender.actions import Assignment
from ...blender.objects import ObjectRef
from ...blender.sampling import scene_fps
from ...results import key_pool, retargets
from ...results.bake_source import Flattened, Timing, source_assignment
from ...results.bakes import BakedKeys, set_amount, write_bake
from ...results.versions import RAW, remove_derived
from ...write.posing import BoneKeys, write_keys
from ..retarget.takes import FIRST_FRAME
from .drafts import Draft
from .stages import Subject


class Writer:
    """The first clip with jiggle makes the shared shape keys, and the others use them."""

    def __init__(self, subject: Subject, shared: SharedKeys | None) -> None:
        self._subject, self._shared, self._names = subject, shared, list(subject.reused)

    @property
    def key_count(self) -> int:
        return len({entry.key.name for entry in key_pool.key_curves(self._subject.rig.get())})

    def write_retargeted(self, draft: Draft, name: str) -> Action:
        """Returns the action that plays: the clip, or its bake."""
        rig, frames = self._subject.rig.get(), self._subject.trial(draft).frames

        def put(keys: BoneKeys, name: str, origin: str) -> None:
            retargets.put_result(rig, write_keys(rig, name, keys, frames), name, origin, FIRST_FRAME, draft.contacts)

        remove_derived(rig, retargets.earlier_result(rig, draft.origin))
        if draft.raw:
            put(draft.raw, name + RAW, draft.origin + RAW)
        put(draft.keys, name, draft.origin)
        return self.write_jiggle(draft, frames, {})

    def write_jiggle(self, draft: Draft, frames: Floats, flattened: dict[ObjectRef, Flattened]) -> Action:
        """Onto the clip that the rig plays."""
        subject, rig = self._subject, self._subject.rig.get()
        if self._shared:
            new = self._shared.offsets[len(self._names) - len(subject.reused) :]
            timing = Timing(frames, (frames[0], frames[-1]), scene_fps(), source_assignment(rig, rig).repeats)
            baked = BakedKeys(
                self._names, new, draft.values, subject.jiggle.keys, draft.figures["key_error"], every_opposite=True
            )
            bake, added = write_bake(subject.character, timing, flattened, baked)
            self._names = self._names + added
            set_amount(rig, bake, subject.jiggle.amount)
        return Assignment.of(rig).action
