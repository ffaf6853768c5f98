"""From a clip's curves to those that free its limbs. Fix Pose, Fix Clip, Retarget and Polish share this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from bpy.types import Object

from supple.core.arrays import Bools, Floats, runs
from supple.core.errors import SuppleError
from supple.core.limits import check_untangle_size
from supple.core.progress import Job, span
from supple.rig.character import Character
from supple.rig.clip import Clip, Contact, ShapeKeys

from ...blender.control_rigs import (
    body_bone,
    body_parents,
    controls,
    driven_bones,
    ik_end,
    is_rigify,
)
from ...blender.objects import ObjectRef, character_meshes
from ...blender.properties import read_settings
from ...blender.runner import Report, load_torch
from ...read.characters import Binding, read_character
from ...read.playback import Playback
from ...read.surroundings import partners_of, read_set
from ...results.stack import EVERY_FRAME, Stage
from ...write.posing import correct
from .cache import read_field
from .findings import Findings
from .settings import FixSettings

UNTANGLE = "untangle"
_MOST_PASSES = 3
_AS_ASKED = 3e-4  # radians, or shares of the body's size: above rounding, and within the margin that a solve leaves


@dataclass(frozen=True)
class Freed:
    playback: Playback
    before: Findings
    after: Findings
    used_field: bool
    notes: list[str]
    lost: list[Contact]  # touches that were not kept

    @property
    def report(self) -> Report:
        """What is left becomes a note."""
        before, after = self.before, self.after
        summary = f"Freed {max(0, before.count - after.count)} of {before.count} colliding frames"
        notes = [*dict.fromkeys(self.notes), *[f"Still colliding: {after.listed()}"] * bool(after.count)]
        lost: list[dict[str, object]] = []
        for (part, on, partner), stretches in self._lost_frames().items():
            lost += [
                {"part": part, "on": on, "partner": partner, "first": first, "last": last} for first, last in stretches
            ]
            listed = ", ".join(f"{first}-{last}" if last > first else str(first) for first, last in stretches[:8])
            touched, more = f"{on} of {partner!r}" if partner else on, " and more" * (len(stretches) > 8)
            notes.append(f"Freeing the limbs took {part} off {touched} at {listed}{more}")
        figures = after.figures | {"before": before.figures, "used_field": self.used_field, "lost_touches": lost}
        return Report(summary if before.count else "Nothing collides", notes, figures)

    def stage(self, settings: FixSettings) -> Stage:
        return replace(planned_stage(settings), curves=self.playback.curves, report=self.report)

    def _lost_frames(self) -> dict[tuple[str, str, str], list[tuple[int, int]]]:
        """The scene's first and last frames, by hand and what it touches. Passes may have lost the same ones."""
        frames, masks = self.playback.frames.round().astype(int).tolist(), dict[tuple[str, str, str], Bools]()
        for contact in self.lost:
            key = contact.part, contact.on, contact.partner
            masks.setdefault(key, np.zeros(len(frames), bool))[contact.frames] = True
        return {key: [(frames[run.start], frames[run.stop - 1]) for run in runs(mask)] for key, mask in masks.items()}


def planned_stage(settings: FixSettings) -> Stage:
    return Stage(UNTANGLE, frames=(settings.frame_start, settings.frame_end) if settings.use_range else EVERY_FRAME)


def colliding_skin(binding: Binding, group: str) -> tuple[Character, Bools | None, Bools]:
    """The character without its ignored meshes, which of those vertices are excluded, and which of all were kept."""
    kept = binding.colliding
    if not kept.any():
        raise SuppleError(f"Every mesh of {binding.rig.name!r} is ignored: untick one under Untangle > Advanced")
    painted = binding.painted(group)
    excluded = None if painted is None or np.isnan(painted[kept]).all() else np.nan_to_num(painted[kept]) > 0.5
    return binding.character.only(kept), excluded, kept


def chosen_frames(playback: Playback, settings: FixSettings) -> slice:
    check_untangle_size(repr(playback.rig.name), len(frames := playback.frames))
    chosen = slice(*np.searchsorted(frames, np.add(planned_stage(settings).frames, [-0.01, 0.01])).tolist())
    if chosen.start >= chosen.stop:
        raise SuppleError(f"The frame range misses {playback.name!r}: choose from {frames[0]:g} to {frames[-1]:g}")
    return chosen


def read_partners(ref: ObjectRef, frames: Floats, notes: list[str]) -> Job[list[tuple[Character, Clip]]]:
    """As they play in the scene, without what they ignore or exclude themselves."""
    partners = []
    for partner in list(map(ObjectRef.to, partners_of(ref.get()))):
        if all(obj.supple_no_collisions for obj in character_meshes(partner.get())):
            notes.append(f"The partner {partner.name!r} has no mesh to stay out of")
            continue
        binding = yield from span(read_character(partner), 0.0, 0.0)
        character, excluded, _ = colliding_skin(binding, partner.get().supple_untangle.exclude_group)
        playback = Playback(partner, partner.name, frames, None)
        clip = playback.clip(character.skeleton, (yield from span(playback.play(), 0.0, 0.0))[0])
        partners.append((character if excluded is None else character.only(~excluded), clip))
    return partners


def free_limbs(
    binding: Binding,
    playback: Playback,
    settings: FixSettings,
    device: str,
    flesh: ShapeKeys | None = None,
    *,
    partners: Sequence[tuple[Character, Clip]] | None = None,
) -> Job[Freed]:
    """Of the body, the rig's set, and the partners. Without any given, those are the rig's own, as they play.

    A control rig may not do quite as it is asked, so its true motion is checked, and freed again.
    """
    chosen, (character, excluded, kept) = (
        chosen_frames(playback, settings),
        colliding_skin(binding, settings.exclude_group),
    )
    yield from span(load_torch(), 0.0, 0.0)
    from supple.tools.untangle.solve import UntangleResult, untangle_motion

    field, results, notes = read_field(character, excluded), list[UntangleResult](), list[str]()
    if settings.method == "FIELD" and not field:
        raise SuppleError(f"{character.name!r} has no learned field: press Learn Character, or choose another Method")
    obstacles = yield from span(read_set(binding.rig, notes), 0.0, 0.0)
    if partners is None:
        partners = yield from read_partners(binding.rig, playback.frames, notes)
    flesh, names = flesh and ShapeKeys(flesh.offsets[:, kept], flesh.values), character.skeleton.names
    for number in range(_MOST_PASSES + 1):
        start, read, solved, stop = 1 - 0.25 ** (number + np.array([0.0, 0.04, 0.9, 1.0]))
        poses, bases = yield from span(playback.play(), start, read)
        clip = playback.clip(character.skeleton, poses)
        if results and _is_as_asked(character, clip, results[-1].motion):
            break
        # A pass that may change nothing only measures.
        is_last = number == _MOST_PASSES or (number > 0 and (settings.strength < 1 or settings.method == "FIELD"))
        solving = untangle_motion(
            character,
            clip,
            replace(settings, clearance=0.0) if number else settings,
            frames=chosen,
            locked=names if is_last else _locked_joints(binding.rig.get()),
            excluded=excluded,
            shape_keys=flesh,
            field=field,
            obstacles=obstacles,
            partners=partners,
            device=device,
        )
        results.append(result := (yield from span(solving, read, solved)))
        notes += result.notes
        keying = correct(playback, [names[bone] for bone in result.joints], result.corrections, poses, bases, notes)
        earlier, playback = playback, (yield from span(keying, solved, stop))
        if playback.curves == earlier.curves:
            break
    before, after = (Findings(found, playback.frames) for found in (results[0].before, results[-1].after))
    lost = [contact for result in results for contact in result.lost]
    return Freed(playback, before, after, results[0].used_field, notes, lost)


def apply_untangle(
    binding: Binding, playback: Playback, device: str, partners: Sequence[tuple[Character, Clip]] | None = None
) -> Job[Stage]:
    """On all frames, with the other settings that the rig stores."""
    settings = replace(read_settings(FixSettings, binding.rig.get().supple_untangle), use_range=False)
    return (yield from free_limbs(binding, playback, settings, device, partners=partners)).stage(settings)


def _locked_joints(rig: Object) -> set[str]:
    """A locked control locks the bone of the body that it moves. A locked IK target needs its whole chain to stay."""
    body, followers = body_parents(rig), controls(rig, list(body_parents(rig)))
    joints = {bone.name for bone in rig.pose.bones if all(bone.lock_rotation) and not bone.constraints}
    joints = set() if is_rigify(rig) else joints | driven_bones(rig)
    for name in (bone.name for bone in rig.pose.bones if bone.supple_locked):
        joint = ik_end(rig, name) or followers.get(name) or body_bone(rig, name, body) or name
        joints.add(joint)
        while ik_end(rig, name) and (joint := body.get(joint, "")):
            joints.add(joint)
    return joints


def _is_as_asked(character: Character, played: Clip, asked: Clip) -> bool:
    """Another pass would then only retry what was given up, and contort the body for it."""
    skinned = np.unique(character.weights.indices)
    turned = np.abs(played.transforms - asked.transforms)[:, skinned, :3, :3].max()
    moved = np.abs(character.joints(played) - character.joints(asked))[:, skinned].max() / character.size
    return bool(max(turned, moved) < _AS_ASKED)
