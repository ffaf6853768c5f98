"""A call of a solver as a value, which can be compared with an earlier one frame by frame, and cut to some frames."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...core.arrays import Floats
from ...core.cache import digest
from ...core.progress import Job
from ...geometry.obstacles import Obstacle
from ...rig.character import Character
from ...rig.clip import Clip, find_period, nearly_repeats
from ...rig.rotations import carried_points
from .tuning import FLESH_SAMPLES, FLESH_TOLERANCE, LEVER, POSE_TOLERANCE, SKINNING_TOLERANCE


@dataclass(frozen=True)
class Call:
    """Untangle, Jiggle and Dents all take a character, a clip, their settings and options of the same names."""

    solver: Callable[..., Job[Any]]
    character: Character
    clip: Clip
    settings: Any
    options: dict[str, Any]

    def run(self, **options: Any) -> Job[Any]:
        return self.solver(self.character, self.clip, self.settings, **self.options | options)

    def cut(self, frames: slice) -> "Call":
        options = dict(self.options)
        if keys := options.get("shape_keys"):
            options["shape_keys"] = replace(keys, values=keys.values[frames])
        if measured := options.get("measured"):
            options["measured"] = replace(measured, jacobians=measured.jacobians[frames])
        if obstacles := options.get("obstacles"):
            options["obstacles"] = [_cut_obstacle(each, frames) for each in obstacles]
        if partners := options.get("partners"):
            options["partners"] = [(partner, _cut_clip(clip, frames)) for partner, clip in partners]
        return replace(self, clip=_cut_clip(self.clip, frames), options=options)

    @property
    def may_loop(self) -> bool:
        poses = self.clip.transforms[..., :3, :3], self.character.joints(self.clip)
        is_declared = self.clip.is_loop or getattr(self.settings, "loop", False)
        return bool(is_declared or find_period(*poses) or nearly_repeats(*poses))

    def signature(self, *but: str) -> bytes:
        """Of all that `tracks` does not follow, `but` for some options."""
        clip, options = self.clip, {name: value for name, value in self.options.items() if name not in but}
        options["shape_keys"] = bool(options.get("shape_keys"))
        options["measured"] = (measured := options.get("measured")) and measured.vertices
        options["partners"] = [partner.stamp for partner, _ in options.get("partners", ())]
        return digest(self.character.stamp, clip.transforms.shape, clip.fps, clip.is_loop, self.settings, options)

    def stamp(self) -> bytes:
        """Of all its arguments. One mixture of the shape keys shows any change of theirs, and is far less to hash."""
        keys, others = self.options.get("shape_keys"), self.options | {"shape_keys": None}
        weights = 2 + np.cos(np.arange(len(keys.offsets) if keys else 0, dtype=np.float32))
        flesh = keys and (keys.values, np.tensordot(weights, keys.offsets, 1))
        return digest(self.character.stamp, self.clip, self.settings, flesh, others)

    @cached_property
    def tracks(self) -> Floats:
        """(F, n, 3) points that follow its inputs. One that is 1 from where it was marks a change of that frame."""
        character, count = self.character, len(self.clip.transforms)
        posed = [(character, self.clip), *self.options.get("partners", ())]
        tracks = [_skin_marks(*each) / (POSE_TOLERANCE * character.size) for each in posed]
        if keys := self.options.get("shape_keys"):
            areas = np.cumsum(character.vertex_areas)
            samples = np.searchsorted(areas, (np.arange(FLESH_SAMPLES) + 0.5) / FLESH_SAMPLES * areas[-1])
            tracks.append(np.tensordot(keys.values, keys.offsets[:, samples], 1) / (FLESH_TOLERANCE * character.size))
        if measured := self.options.get("measured"):
            some = measured.jacobians[:, :: -(-len(measured.vertices) // FLESH_SAMPLES)]
            tracks.append(some.reshape(count, -1, 3) / SKINNING_TOLERANCE)
        tracks.append(held := np.zeros((count, 1, 3)))
        for contact in self.clip.contacts:
            held[contact.frames] += 1.0 + np.frombuffer(digest(contact.part, contact.on, contact.partner), np.uint8, 3)
        return np.concatenate(tracks, 1, dtype=np.float32)


def _skin_marks(character: Character, clip: Clip) -> Floats:
    """(F, 4 b, 3) in the world: the joint of each bone that has skin, and three points round it."""
    bones = np.flatnonzero(np.bincount(character.weights.indices))
    marks = character.skeleton.heads[bones, None] + LEVER * character.size * np.eye(4, 3, -1)
    return carried_points(clip.transforms, bones.repeat(4), marks.reshape(-1, 3))


def _cut_clip(clip: Clip, frames: slice) -> Clip:
    first, last = frames.start, frames.stop - 1
    within = (each for each in clip.contacts if each.first <= last and first <= each.last)
    contacts = [replace(each, first=each.first - first, last=each.last - first) for each in within]
    return replace(clip, transforms=clip.transforms[frames], contacts=contacts, is_loop=False)


def _cut_obstacle(obstacle: Obstacle, frames: slice) -> Obstacle:
    points, placements = (each if len(each) == 1 else each[frames] for each in (obstacle.points, obstacle.placements))
    return replace(obstacle, points=points, placements=placements)
