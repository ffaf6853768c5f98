"""A clip before and after Supple's tools, found by following what each result remembers."""

from dataclasses import dataclass

from bpy.types import Action, Object

from ..blender.actions import Assignment, keep_from_purge
from .bake_records import own_assignment
from .bakes import remove_bake
from .clips import bake_of_clip, follow_rig, play_clip, release_pose
from .retargets import earlier_result, remove_result
from .untangled import fix_of, remove_fix

RAW = ".raw"  # ends the name and the origin of a retarget without contacts, which Polish keeps to compare with


@dataclass(frozen=True)
class Versions:
    raw: Action | None
    clip: Action | None  # None for the NLA alone
    fix: Action | None
    bake: Action | None

    @classmethod
    def of(cls, rig: Object) -> "Versions":
        """Of the clip that the rig plays, in any of them."""
        own = own_assignment(rig)
        if own.slot_handle and not own.action:  # a bake whose clip is gone
            return cls(None, Assignment.of(rig).action, None, None)
        clip = unfixed(own.action)
        fix = own.action if own.action != clip else None
        origin = clip.supple_retargeted.clip.removesuffix(RAW) if clip else ""
        raw = earlier_result(rig, origin + RAW) if origin else None
        if raw and clip == raw:
            clip = earlier_result(rig, origin) or raw
        fix = fix or fix_of(rig, clip)
        return cls(raw if raw != clip else None, clip, fix, bake_of_clip(rig, fix or clip))

    @property
    def before(self) -> Action | None:
        return self.raw or self.clip

    @property
    def after(self) -> Action | None:
        return self.bake or self.fix or self.clip


def unfixed(action: Action | None) -> Action | None:
    """The clip that an untangled action was made from; or else the action."""
    while action and action.supple_untangled.version:
        earlier = action.supple_untangled.earlier
        if earlier.slot_handle and not earlier.action:  # which was deleted
            break
        action = earlier.action
    return action


def remove_derived(rig: Object, clip: Action | None) -> None:
    """The fix and the bakes of a result that is about to be replaced, and which they would no longer fit."""
    if not clip:
        return
    fix = fix_of(rig, clip)
    for source in filter(None, (fix, clip)):
        if bake := bake_of_clip(rig, source):
            remove_bake(rig, bake)
    if fix:
        remove_fix(rig, fix)


def show_version(rig: Object, action: Action | None) -> None:
    if action:
        play_clip(rig, action)
        return
    shown = Assignment.of(rig).action
    release_pose(rig, own_assignment(rig).action)
    Assignment().apply(rig)
    keep_from_purge(shown)
    follow_rig(rig, shown)


def remove_versions(rig: Object) -> list[str]:
    """Take out what Polish makes. Returns the names of the actions that stay, being edited or in use."""
    versions, kept = Versions.of(rig), []
    show_version(rig, versions.after)
    if versions.bake and (edited := remove_bake(rig, versions.bake)):
        kept.append(edited.name)
    made = [(remove_fix, versions.fix), (remove_result, versions.raw and versions.clip), (remove_result, versions.raw)]
    for remove, action in made:
        if action and not remove(rig, action):
            kept.append(action.name)
    return kept
