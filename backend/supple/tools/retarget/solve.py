"""Retarget's entry points."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from ...core.arrays import Bools, Floats, Ints
from ...core.errors import SuppleError
from ...core.limits import check_size
from ...core.linalg.sparse import row_argmax
from ...core.progress import Job, Progress, span
from ...devices import on_device
from ...geometry.obstacles import Obstacle
from ...humanoid.stand_ins import is_stand_in, on_whole_body
from ...io.tracks.track import JointTrack
from ...learned.fitting.denoising import denoise_motion
from ...learned.fitting.fit import FittedBody, fit_body
from ...rig.character import Character
from ...rig.clip import Clip, Contact
from .copying import copy_pose
from .footing import Footing
from .mapping import BoneLink, Mapping, match_bones, missing_ends, resolve
from .partners import late_starts, share_space
from .performing import Performance, Role, perform
from .proxy import Proxy
from .root_motion import with_root_motion
from .settings import RetargetSettings


@dataclass(frozen=True)
class RetargetResult:
    bones: Ints  # (n,) of the target, parents first; its other bones follow their parents
    transforms: Floats  # (F, n, 4, 4): from rest to posed, in the world
    source_frames: Floats  # (F,) where each frame lies in the source's motion
    is_loop: bool
    contacts: list[Contact]
    footing: Footing
    notes: list[str]
    method: str = "DIRECT"  # or NEURAL: the one that was used
    missed: list[Contact] = field(default_factory=list)  # the stretches of its touches that could not be kept
    caught: dict[str, Bools] = field(default_factory=dict)  # (F,) on which it is in the set (""), or in a partner


@dataclass(frozen=True)
class Casting:
    """Who plays one part of a take. `links` and `contacts` replace those that would be found."""

    source: Character | None  # None for joint positions
    motion: Clip | JointTrack
    target: Character
    settings: RetargetSettings
    links: list[BoneLink] | None = None
    contacts: list[Contact] | None = None


def retarget_motion(
    source: Character,
    motion: Clip,
    target: Character,
    settings: RetargetSettings | None = None,
    *,
    fps: float | None = None,
    links: list[BoneLink] | None = None,
    contacts: list[Contact] | None = None,
    obstacles: Sequence[Obstacle] = (),
    device: str = "auto",
) -> Job[RetargetResult]:
    """Put the source's motion onto the target, at `fps`. `links` and `contacts` replace those that would be found.

    `obstacles` are a set to stand on and stay out of, as they are on their first frame.
    """
    casting = Casting(source, motion, target, settings or RetargetSettings(), links, contacts)
    return (yield from retarget_together([casting], fps=fps, obstacles=obstacles, device=device))[0]


def retarget_joints(
    track: JointTrack,
    target: Character,
    settings: RetargetSettings | None = None,
    *,
    fps: float | None = None,
    links: list[BoneLink] | None = None,
    contacts: list[Contact] | None = None,
    obstacles: Sequence[Obstacle] = (),
    device: str = "auto",
) -> Job[RetargetResult]:
    """The same from the positions of joints. In `links`, the source's bones are named as the parts are."""
    casting = Casting(None, track, target, settings or RetargetSettings(), links, contacts)
    return (yield from retarget_together([casting], fps=fps, obstacles=obstacles, device=device))[0]


def retarget_together(
    cast: Sequence[Casting], *, fps: float | None = None, obstacles: Sequence[Obstacle] = (), device: str = "auto"
) -> Job[list[RetargetResult]]:
    """The parts of one take, whose sources share a space and start together. The targets share the first one's."""
    return (yield from retarget_versions(cast, [cast[0].settings.contacts], fps, obstacles, device))[0]


def retarget_versions(
    cast: Sequence[Casting], holds: Sequence[bool], fps: float | None, obstacles: Sequence[Obstacle], device: str
) -> Job[list[list[RetargetResult]]]:
    """The same from one copy of the poses, for each of several answers to whether the contacts are held."""
    _check(cast, fps := fps or cast[0].motion.fps)
    yield Progress(0.0, "Matching the skeletons")
    notes: list[str] = []
    return (yield from on_device(device, lambda on: _retarget(cast, holds, fps, obstacles, on, notes), notes))


def _retarget(
    cast: Sequence[Casting],
    holds: Sequence[bool],
    fps: float,
    obstacles: Sequence[Obstacle],
    device: torch.device,
    shared_notes: list[str],
) -> Job[list[list[RetargetResult]]]:
    first, notes, read = cast[0].settings, [list(shared_notes) for _ in cast], []
    for number, each in enumerate(cast):
        start, stop = 0.2 * np.array([number, number + 1]) / len(cast)
        read.append((yield from span(_read(each, device, notes[number]), start, stop)))
    bodies, mappings = zip(*read, strict=True)
    skips, copies, has_own_place = late_starts(bodies, mappings), [], len(cast) > 1 or bool(obstacles)
    for each, body, mapping, skip, own in zip(cast, bodies, mappings, skips, notes, strict=True):
        yield Progress(0.2, "Copying the pose")
        motion, planted = replace(body.motion, transforms=body.motion.transforms[skip:]), body.planted
        rest = replace(body, motion=motion, planted=None if planted is None else planted[skip:])
        settings = replace(each.settings, placement="CLIP") if len(cast) > 1 else first
        copies.append(copy_pose(rest, mapping, settings, fps, each.contacts, device, own, has_own_place=has_own_place))
    if len(cast) > 1:
        copies = share_space(copies, from_character=first.placement == "CHARACTER")
    versions: list[list[RetargetResult]] = []
    for is_held in holds:
        roles = {
            each.target.name: Role(copy, list(own), each.contacts is not None)
            for each, copy, own in zip(cast, copies, notes, strict=True)
        }
        performances = yield from span(perform(roles, obstacles, holds=is_held), 0.95 if versions else 0.3, 0.95)
        versions.append(
            [_result(*each) for each in zip(cast, roles.values(), bodies, skips, performances, strict=True)]
        )
    return versions


def _result(casting: Casting, role: Role, body: FittedBody, skip: int, done: Performance) -> RetargetResult:
    copy = replace(role.copy, clip=replace(role.copy.clip, is_loop=done.is_loop))
    bones, transforms = with_root_motion(copy, done.transforms, done.ground, casting.settings, role.notes)
    if not (is_own := ~is_stand_in(copy.proxy.stance.figure)[bones]).all():
        bones, transforms = bones[is_own], transforms[:, is_own]
    notes = list(dict.fromkeys(role.notes + _left_behind(copy.proxy)))
    about = done.is_loop, done.contacts, done.footing, notes, body.method, done.missed, done.caught
    return RetargetResult(bones, transforms, copy.performer.source_frames + skip, *about)


def _check(cast: Sequence[Casting], fps: float) -> None:
    for each in cast:
        motion, bones = each.motion, max(len(one.skeleton.names) for one in (each.source, each.target) if one)
        if isinstance(motion, Clip) and each.source:
            motion.check_moves(each.source.name, each.source.skeleton)
        count = len(motion.transforms if isinstance(motion, Clip) else motion.positions)
        check_size(repr(motion.name), frames=round((count - 1) * fps / motion.fps) + 1, bones=bones)
        if len(cast) > 1 and (each.settings.make_loop or each.settings.root_motion == "IN_PLACE"):
            raise SuppleError(
                f"{each.target.name!r} has a partner, so it can neither stay in place nor make a loop of its own: "
                "switch that off, or remove the partner"
            )
    if len({each.target.name for each in cast}) < len(cast):
        raise SuppleError("Two partners have the same name: rename one")


def _read(casting: Casting, device: torch.device, notes: list[str]) -> Job[tuple[FittedBody, Mapping]]:
    source, motion, target, solver = casting.source, casting.motion, casting.target, casting.settings.solver
    if isinstance(motion, JointTrack):
        body = yield from fit_body(motion, solver, device, notes)
        links = casting.links or match_bones(body.figure, target)
    elif source is None:
        raise SuppleError(f"{motion.name!r} needs the skeleton that it moves: give that as the source")
    else:
        body, links = FittedBody(source, motion, None, "DIRECT"), casting.links or match_bones(source, target, motion)
    mapping = resolve(links, body.figure, target)
    notes += missing_ends(links, body.figure, target)
    body = replace(body, figure=mapping.source_body, motion=on_whole_body(body.motion, mapping.source_body))
    if solver != "NEURAL" or isinstance(motion, JointTrack):
        return body, mapping
    mapping.check_two_legged(body.figure)
    return (yield from denoise_motion(body.figure, mapping.source, body.motion, device, notes)), mapping


def _left_behind(proxy: Proxy) -> list[str]:
    """A note about skin on bones that the hips do not carry."""
    figure = proxy.stance.figure
    if not figure.has_skin:
        return []
    above = figure.skeleton.lineage[proxy.bones[0]]
    owners = np.unique(row_argmax(figure.weights))
    if not len(loose := owners[(proxy.carriers[owners] < 0) & ~above[owners]]):
        return []
    name = figure.skeleton.names[loose[figure.skeleton.lineage[loose].sum(1).argmin()]]
    return [f"The bone {name!r} has skin but does not hang from the body, so it stays behind: give it a parent"]
