"""The characters of one take, each with its source, solved together on their set. Nothing here changes the scene."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from bpy.types import Object

from supple.baking.keyframes import needed_frames
from supple.core.arrays import Floats, runs
from supple.core.errors import SuppleError
from supple.core.progress import Job, Recall, afresh, span
from supple.geometry.obstacles import Obstacle
from supple.humanoid.parts import PARTS
from supple.rig.character import Character
from supple.tools.retarget.mapping import BoneLink

from ...blender.curves import Curves
from ...blender.objects import ObjectRef, check_editable
from ...blender.properties import read_settings
from ...blender.runner import Report
from ...blender.sampling import centimetres
from ...read.characters import Binding, rest_space
from ...read.clips import ClipFrames
from ...read.playback import Playback
from ...read.surroundings import company_of
from ...results.contacts import listed_frames, missed_note
from ...results.playing import stack_of
from ...results.stack import Stage, shifted
from ...write.checking import find_strays, stray_note
from ...write.keying import key_alone, thinned
from ...write.posing import find_bases
from .settings import SHARED_SETTINGS, ClipSettings
from .sizing import Sized, read_sized
from .takes import FIRST_FRAME, RETARGET, Take, check_links, check_take, read_take, source_clips

if TYPE_CHECKING:
    from supple.tools.retarget.footing import Footing
    from supple.tools.retarget.solve import RetargetResult

Solved: TypeAlias = tuple["RetargetResult", Stage]


@dataclass(frozen=True)
class Member:
    """A character, and what it is to play."""

    rig: ObjectRef
    source: ObjectRef
    clips: list[ClipFrames]  # only one, if it has a partner
    settings: ClipSettings


@dataclass(frozen=True)
class Part:
    take: Take
    binding: Binding
    settings: ClipSettings


def cast_of(source: Object, rig: Object, settings: ClipSettings, actions: list[str] | None) -> list[Member]:
    """The rig and its partners, who play what their own sources do. The one that lists the others is first."""
    cast, shared = [], {name: getattr(settings, name) for name in SHARED_SETTINGS}
    for each in company_of(rig):
        check_editable(each)
        if not (its_source := source if each == rig else each.supple_retarget.source):
            raise SuppleError(f"The partner {each.name!r} has no source: choose one for it, or remove it from the list")
        own = settings if each == rig else replace(read_settings(ClipSettings, each.supple_retarget), **shared)
        clips = source_clips(its_source, own, actions if each == rig else _last_action(each) * bool(actions))
        cast.append(Member(ObjectRef.to(each), ObjectRef.to(its_source), clips, own))
    if len(cast) > 1 and any(len(member.clips) > 1 for member in cast):
        raise SuppleError(f"{rig.name!r} has a partner, so it can take one clip at a time: switch All Actions off")
    if len({member.source for member in cast}) < len(cast):
        raise SuppleError(f"{rig.name!r} and a partner have the same source: give each its own performer of the take")
    return cast


def check_cast(cast: list[Member], *, untangles: bool) -> None:
    for member in cast:
        for clip in member.clips:
            check_take(member.source.get(), clip, member.rig.get(), member.settings, untangles=untangles)


def _last_action(rig: Object) -> list[str]:
    """The one of its source that the clip which it plays was made from, if any."""
    rows = result.supple_stack.stages if (result := stack_of(rig)) else ()
    return [
        row.action.name
        for row in rows
        if row.tool == RETARGET and row.action and row.target == rig.supple_retarget.source
    ]


def with_relaxed_hands(cast: list[Member]) -> list[Member]:
    return [replace(member, settings=replace(member.settings, relax_hands=True)) for member in cast]


def read_part(
    member: Member, index: int, performer: Character, binding: Binding, links: list[BoneLink] | None = None
) -> Job[Part]:
    """Of one of its clips. `links` replace those that would be matched."""
    take = yield from read_take(
        member.source, performer, member.clips[index], member.rig, binding.standing, member.settings
    )
    take = replace(take, links=links or take.links)
    check_links(take, member.source.get(), member.rig.get(), binding.standing)
    return Part(take, binding, member.settings)


def solve_parts(
    parts: list[Part], obstacles: list[Obstacle], fps: float, device: str, frames: Floats | None = None
) -> Job[list[Solved]]:
    """With the `frames` that the takes were read on, they stay on those."""
    return (yield from solve_versions(parts, [parts[0].settings.contacts], obstacles, fps, device, frames))[0]


def solve_versions(
    parts: list[Part],
    holds: list[bool],
    obstacles: list[Obstacle],
    fps: float,
    device: str,
    frames: Floats | None = None,
    recall: Recall = afresh,
) -> Job[list[list[Solved]]]:
    """The same for each of several answers to whether the contacts are held."""
    from supple.tools.retarget.solve import Casting, retarget_versions

    cast, sizes = [], []
    for part in parts:
        sizes.append(sized := (yield from span(read_sized(part.binding, has_partner=len(parts) > 1), 0.0, 0.0)))
        take = part.take
        cast.append(Casting(take.performer, take.motion, sized.body, part.settings, take.links, take.contacts))
    stage = [replace(each, placements=np.linalg.inv(sizes[0].stretch) @ each.placements) for each in obstacles]
    stage = stage if sizes[0].is_stretched else obstacles
    versions = yield from span(recall(retarget_versions)(cast, holds, fps, stage, device), 0.0, 0.7)
    solved, shares = [], pairwise(np.linspace(0.7, 1.0, len(holds) * len(parts) + 1))
    for results in versions:
        solved.append(own := list[Solved]())
        for part, sized, result in zip(parts, sizes, results, strict=True):
            own.append((result, (yield from span(_key(part, sized, result, frames, obstacles, fps), *next(shares)))))
    return solved


def thin(part: Part, curves: Curves, result: "RetargetResult") -> Curves:
    rig, settings, count = part.binding.rig.get(), part.settings, len(result.transforms)
    if settings.keyframes == "REDUCED":
        return thinned(rig, curves, count, partial(needed_frames, tolerance=np.radians(settings.tolerance)))
    if settings.keyframes == "SOURCE":
        keyed = np.interp(part.take.keyed, result.source_frames, np.arange(count)).round().astype(int)
        return thinned(rig, curves, count, lambda _: np.union1d(keyed, [0, count - 1]))
    return curves


def footing_figures(footing: "Footing", worst_frame: int) -> dict[str, Any]:
    return {
        "foot_slide_cm_s": footing.slide * centimetres(),
        "foot_gap_cm": footing.gap * centimetres(),
        "below_floor_cm": footing.below_floor * centimetres(),
        "planted_frames": footing.planted_frames,
        "worst_frame": worst_frame,
    }


def describe(figures: dict[str, Any]) -> str:
    feet = (
        "Feet slide {foot_slide_cm_s:.1f} cm/s, {foot_gap_cm:.1f} cm off the floor."
        if figures["planted_frames"]
        else "No foot is planted."
    )
    return (feet + " Deepest: {below_floor_cm:.1f} cm. Worst frame: {worst_frame}").format(**figures)


def _key(
    part: Part, sized: Sized, result: "RetargetResult", frames: Floats | None, obstacles: list[Obstacle], fps: float
) -> Job[Stage]:
    take, ref, count, skeleton = part.take, part.binding.rig, len(result.transforms), sized.body.skeleton
    notes, driven = take.notes + result.notes, [skeleton.names[bone] for bone in result.bones]
    solved = sized.stretch @ result.transforms @ skeleton.rest[result.bones]
    moves = solved @ np.linalg.inv(sized.rest[[ref.get().pose.bones.find(name) for name in driven]])
    bases = yield from span(find_bases(ref, driven, moves, notes, sized.scales, sized.rest), 0.0, 0.8)
    first = FIRST_FRAME if frames is None else int(frames[round(float(result.source_frames[0]))].round())
    times = first + np.arange(float(count))
    keyed = Playback(ref, take.name, times, key_alone(ref.get(), bases, times, sized.scales), contacts=result.contacts)
    world, footing = part.binding.placement @ rest_space(ref.get()), result.footing
    if strays := (yield from span(find_strays(keyed, driven, solved, placement=world), 0.8, 0.9)):
        notes.append(stray_note(ref.get(), strays, "Retarget"))
    if strays or sized.is_stretched:
        footing = yield from span(_played_footing(part, keyed, world, obstacles, fps), 0.9, 1.0)
    curves = thin(part, keyed.curves, result)
    notes += missed_note(shifted(result.missed, first))
    for name, is_caught in result.caught.items():
        if stretches := [(first + run.start, first + run.stop - 1) for run in runs(is_caught)]:
            remedy = "run Untangle" if name else "move that part of the set, or trim the clip"
            notes.append(f"The body is in {repr(name) if name else 'the set'} at {listed_frames(stretches)}: {remedy}")
    figures = {
        "frames": count,
        "loop": result.is_loop,
        "method": result.method.lower(),
        "contacts": len(result.contacts),
        "touches": sum(bool(contact.on) for contact in result.contacts),
        "missed_touches": len(result.missed),
    }
    figures |= footing_figures(footing, first + footing.worst_frame)
    return Stage(RETARGET, curves, Report(describe(figures), notes, figures), take.source, action=take.action)


def _played_footing(
    part: Part, keyed: Playback, world: Floats, obstacles: list[Obstacle], fps: float
) -> Job["Footing"]:
    """As Blender plays the keys, with the rig's object at `world`."""
    from supple.tools.retarget.footing import check_footing

    poses, _ = yield from keyed.evaluate("Checking the feet")
    body = replace(
        part.binding.standing, hints={link.part: link.target for link in part.take.links if link.part in PARTS}
    )
    return check_footing(body, keyed.clip(body.skeleton, world @ np.linalg.pinv(poses[:, -1:]) @ poses, fps), obstacles)
