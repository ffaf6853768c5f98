"""Fitting an animal's legs and trunk to the source's footfalls. A length is in legs.

Two animals fold their legs so differently that the same turns of the joints give each paw a stride and a height of its
own. So the paths of the paws are copied, and the copied turns only say how the legs should fold on the way.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation

from ...core.arrays import UP, Floats, Ints, smoothstep, unit
from ...core.progress import finish
from ...humanoid.parts import LEG, joined_parents, pair
from ...humanoid.soles import PAWS, paw_skin
from ...humanoid.stance import Stance
from ...posing.articulation import Articulation, Hinge, articulate
from ...posing.solver import PoseSolver, Schedule
from ...posing.tasks import Task
from ...posing.timeline import Timeline
from ...rig.deformer import SkinnedPoints
from ...rig.rotations import nearest_rotations, rigid_transforms, to_quaternions, transform_points, turn_vectors
from .proxy import Proxy

_SCHEDULE = Schedule(ease=0.04, damping=0.1, settled=0.01, most_steps=10, error_damping=0.2)
# Costs of a squared coordinate, and ranges in radians
_RISE_COST, _PITCH_COST = 200.0, 30.0  # of the trunk, where a jerk shows everywhere
_GIRDLE_COST, _GIRDLE_RANGE = 12.0, 0.35  # of a shoulder blade
_LIMB_RANGE, _MOST_FLEXION = 1.5, 2.6
_LEAST_FLEXION = 0.1  # that a joint keeps, unless it stands straighter: it never bends backwards, nor snaps straight
# Tasks, as costs of a squared length
_STANDING_WEIGHT, _SWINGING_WEIGHT = 3e3, 1e2
_LIFTED = 0.03, 0.2  # above the lowest paw, from surely standing to surely not
_SHOULDERS_WEIGHT = 200.0  # of their height: they sink only for a paw that cannot reach the ground otherwise
_TILTED = 0.45, 1.05  # radians of the trunk, from standing on the ground to rearing or lying on its side
_REACH, _MOST_SHIFT = 0.97, 0.3  # the share of its length that a leg reaches; how far a pair may stand off its place
_SHIFT_COST = 0.003  # against the mean square by which the paws are out of reach
_TOUCHING = 0.01  # above its lowest point, the say of a paw's skin in where it touches falls to a third

_RISE, _HIPS = 1, 2  # the joints after the world's: the trunk slides, then turns
_FIXED = [0, 1, 4, 5]  # of their coordinates: both slides along the ground, the roll and the yaw


class Gait:
    def __init__(self, source: Stance, proxy: Proxy, fps: float, is_loop: bool) -> None:
        self._source, self._proxy, self._fps, self._is_loop = source, proxy, fps, is_loop
        self._source_tree = replace(source.figure.skeleton, parents=joined_parents(source.figure, source.parts))
        self._skins = [[paw_skin(stance, *paw) for paw in PAWS] for stance in (source, proxy.stance)]
        self._carriers = proxy.stance.figure.skeleton.reduced(proxy.bones)[1]
        self._legs = [_leg_joints(proxy, *paw) for paw in PAWS]

    def __call__(self, rotations: Floats, transforms: Floats) -> Floats:
        """The proxy's (F, n, 4, 4), from the plain copy of the source's (F, B, 3, 3). The hips are at the origin."""
        proxy, leg, frames = self._proxy, self._proxy.stance.leg_length, np.arange(len(transforms))
        bones = [0, 0, 0, *(bone for joints in self._legs for bone in joints)]
        carriers = _HIPS + proxy.tree.reduced(bones[_HIPS:])[1]
        ends, source = carriers[[joints[-1] for joints in self._legs]], self._posed_source(rotations)
        trunk = _trunk_frames(self._source, source)
        transforms = self._with_paws_eased(transforms, trunk)
        joints = self._articulate(transforms, bones, carriers)
        timeline = Timeline(len(frames) - self._is_loop, self._fps, self._is_loop)
        coordinates = np.clip(0.0, joints.lowest, joints.highest)[: timeline.count]
        solver = PoseSolver(joints, timeline, _SCHEDULE, self._tasks(source, trunk, transforms, joints.pivots, ends))
        free = (joints.lowest < joints.highest)[: timeline.count]
        finish(solver.improve(coordinates, free, free.any(1)))

        moves, paws = joints.corrections(frames, coordinates[frames % timeline.count]), joints.pivots[:, ends]
        unturned = np.broadcast_to(np.eye(3), (*paws.shape, 3))  # a paw keeps the pitch that it was given
        moves[:, ends] = rigid_transforms(unturned, paws, transform_points(moves[:, ends], paws))
        moves[..., :3, 3] *= leg
        fitted: Floats = moves[:, carriers] @ transforms
        return fitted

    def _with_paws_eased(self, transforms: Floats, trunk: Floats) -> Floats:
        """A long paw tips less than a hoof does, or it would throw its leg about."""
        proxy, eased, tilted = self._proxy, transforms.copy(), _tilt(trunk)[:, None]
        stance, level = proxy.stance, unit((1 - tilted) * UP + tilted * trunk[..., 2])
        back = unit(np.cross(level, trunk[..., 0]))
        flat = np.stack([np.cross(back, level), back, level], -1)
        for (limb, side), theirs, ours in zip(PAWS, *self._skins, strict=True):
            name, paw = f"{limb[2]}.{side}", proxy.part(f"{limb[2]}.{side}")
            share = min(_paw_length(self._source, name, theirs) / _paw_length(stance, name, ours), 1.0)
            sole = self._carriers[(_sole(stance, ours) @ ours.weights).argmax()]
            x, _, _, w = to_quaternions(flat.swapaxes(1, 2) @ transforms[:, sole, :3, :3] @ stance.body).T
            pitches = _unwrapped(2 * np.arctan2(x, w))
            turns = Rotation.from_rotvec((share - 1) * pitches[:, None] * flat[..., 0]).as_matrix()
            joints = transform_points(transforms[:, paw], proxy.tree.heads[paw])
            eased[:, proxy.below(name)] = rigid_transforms(turns, joints, joints)[:, None] @ eased[:, proxy.below(name)]
        return eased

    def _within_reach(self, copied: Floats, goals: Floats, standing: Floats, backwards: Floats) -> Floats:
        """(F, 4, 3) goals with each pair of paws stepping further forwards or back throughout, if it cannot reach."""
        if len(goals) == 1:  # frame by frame, the shift would wander
            return goals
        proxy, stance = self._proxy, self._proxy.stance
        tops = [stance.parts[f"{limb[0]}.{side}"] for limb, side in PAWS]
        legs = [joints[joints.index(proxy.index[top]) :] for top, joints in zip(tops, self._legs, strict=True)]
        lengths = np.array([np.linalg.norm(np.diff(proxy.tree.heads[leg], axis=0), axis=1).sum() for leg in legs])
        spans = goals - transform_points(copied[:, tops], stance.joints[tops]) / stance.leg_length

        def costs(shift: float) -> Floats:
            beyond = np.linalg.norm(spans + shift * backwards[:, None], axis=-1) - _REACH * lengths / stance.leg_length
            pairs: Floats = (standing * beyond.clip(0) ** 2).mean(0).reshape(2, 2).sum(1)
            return pairs + _SHIFT_COST * shift**2

        shifts = np.linspace(-_MOST_SHIFT, _MOST_SHIFT, 61)
        best = shifts[np.argmin([costs(shift) for shift in shifts], axis=0)]
        shifted: Floats = goals + best.repeat(2)[:, None] * backwards[:, None]
        return shifted

    def _articulate(self, transforms: Floats, bones: list[int], carriers: Ints) -> Articulation:
        """The trunk rises and pitches about the hip joints. Below its top, each joint of a leg is a hinge."""
        proxy, stance = self._proxy, self._proxy.stance
        parents = np.array([-1, 0, _RISE, *carriers[proxy.tree.parents[bones[_HIPS + 1 :]]]])
        pivots = transform_points(transforms[:, bones], proxy.tree.heads[bones]) / stance.leg_length
        rotations = transforms[:, bones, :3, :3]
        pivots[:, : _HIPS + 1], rotations[:, 0] = 0.0, np.eye(3)
        rotations[:, _RISE] = rotations[:, _HIPS] @ stance.body
        ranges, costs, hinges = np.full(len(bones), _GIRDLE_RANGE), np.full(len(bones), _GIRDLE_COST), []
        ranges[[_RISE, _HIPS]], costs[[_RISE, _HIPS]] = np.inf, (_RISE_COST, _PITCH_COST)
        for (limb, side), leg in zip(PAWS, self._legs, strict=True):
            joints = carriers[leg[leg.index(proxy.part(f"{limb[0]}.{side}")) :]].tolist()
            ranges[joints], costs[joints], ranges[joints[-1]] = _LIMB_RANGE, 1.0, 0.0
            # A leg zigzags: the hock bends the other way than the knee.
            hinges += [Hinge(*two, (-1) ** n * stance.hinge(limb, side)) for n, two in enumerate(pairwise(joints[1:]))]
        body = articulate(parents, pivots, rotations, hinges, ranges, costs, _MOST_FLEXION, sliding=[_RISE])
        body.lowest[:, _FIXED] = body.highest[:, _FIXED] = 0.0
        for hinge in hinges:
            three, column = [parents[hinge.joint], hinge.joint, hinge.end], np.searchsorted(body.freedoms, hinge.joint)
            rest, posed = np.diff(proxy.tree.heads[bones][three], axis=0), np.diff(pivots[:, three], axis=1)
            least = min(float(_angles(rest[0], rest[1], hinge.axis)), _LEAST_FLEXION)
            flexion = _angles(posed[:, 0], posed[:, 1], body.axes[:, column])
            body.lowest[:, column], body.highest[:, column] = least - flexion, _MOST_FLEXION - flexion
        return body

    def _tasks(self, posed: Floats, trunk: Floats, transforms: Floats, pivots: Floats, ends: Ints) -> list[Task]:
        """Each paw strays from where it stands as the source's does, and so does the height of the shoulders."""
        source, target, tilted = self._source, self._proxy.stance, _tilt(trunk)
        (their_skins, our_skins), copied = self._skins, transforms[:, self._carriers]
        theirs, ours = _touching(source, their_skins, posed), _touching(target, our_skins, copied)
        # The two stand differently. While the trunk is level, that difference lies along the ground.
        ground = trunk.copy()
        ground[:, 2] *= tilted[:, None]
        offsets = turn_vectors(ground[:, None], _footprints(target, our_skins) - _footprints(source, their_skins))
        taller = (target.hip_height / target.leg_length) / (source.hip_height / source.leg_length)
        goals = pivots[:, ends] + theirs * [1, 1, taller] + offsets - ours
        lifted = smoothstep(*_LIFTED, theirs[..., 2] - theirs[..., 2].min(1, keepdims=True))
        goals = self._within_reach(copied, goals, 1 - lifted, ground[..., 1])
        weights = _STANDING_WEIGHT * (_SWINGING_WEIGHT / _STANDING_WEIGHT) ** lifted
        tasks = [Task(end, pivots[:, end], goals[:, paw], weights[:, [paw]]) for paw, end in enumerate(ends.tolist())]

        (shoulders, our_rest), (their_shoulders, their_rest) = _shoulders(target, copied), _shoulders(source, posed)
        heights = our_rest + (their_shoulders[:, 2] - their_rest) * taller
        level = np.outer(_SHOULDERS_WEIGHT * (1 - tilted), UP)
        return [*tasks, Task(_HIPS, shoulders, np.outer(heights, UP), level)]

    def _posed_source(self, rotations: Floats) -> Floats:
        """(F, B, 4, 4) with the middle of its hip joints at the origin."""
        tree, heads, joints = self._source_tree, self._source.joints, np.zeros(rotations.shape[:3])
        for bone in tree.order:
            if (parent := tree.parents[bone]) >= 0:
                joints[:, bone] = joints[:, parent] + rotations[:, parent] @ (heads[bone] - heads[parent])
        hips = joints[:, pair(self._source.parts, "thigh")].mean(1, keepdims=True)
        return rigid_transforms(rotations, heads, joints - hips)


def _leg_joints(proxy: Proxy, limb: tuple[str, ...], side: str) -> list[int]:
    """The proxy's bones: any shoulder blade, the leg's top and middle, any hock or horse's "knee", and the paw."""
    stance, (top, middle, end) = proxy.stance, (proxy.part(f"{part}.{side}") for part in limb)
    above = proxy.index.get(stance.parts.get(f"clavicle.{side}", -1), 0) if limb != LEG else 0
    heads, between = proxy.tree.heads, proxy.tree.path(middle, end)[:-1]
    between.sort(key=lambda bone: float(np.linalg.norm(heads[bone] - (heads[middle] + heads[end]) / 2)))
    return [above] * bool(above and above in proxy.tree.ancestors(top)) + [top, middle, *between[:1], end]


def _angles(first: Floats, second: Floats, axes: Floats) -> Floats:
    return _unwrapped(np.arctan2((np.cross(first, second) * axes).sum(-1), (first * second).sum(-1)))


def _unwrapped(angles: Floats) -> Floats:
    """A copied joint or paw may fold further than flat, but only the way that it bends."""
    return (angles + np.pi / 2) % (2 * np.pi) - np.pi / 2


def _touching(stance: Stance, skins: list[SkinnedPoints], transforms: Floats) -> Floats:
    """(F, 4, 3) under the middle of each sole, at the height of that paw's lowest point."""
    places = []
    for skin in skins:
        points = skin.posed(transforms, np.ones(len(skin.points), bool))
        places.append(np.column_stack([(_sole(stance, skin) @ points)[:, :2], points[..., 2].min(1)]))
    return np.stack(places, 1) / stance.leg_length


def _sole(stance: Stance, skin: SkinnedPoints) -> Floats:
    """(N,) the share of each point in the middle of a paw's sole."""
    heights = skin.points @ stance.body[:, 2] / stance.leg_length
    shares: Floats = np.exp((heights.min() - heights) / _TOUCHING)
    return shares / shares.sum()


def _paw_length(stance: Stance, paw: str, skin: SkinnedPoints) -> float:
    """From its joint to the furthest of its skin."""
    distances = np.linalg.norm(skin.points - stance.joints[stance.parts[paw]], axis=1)
    return float(distances.max(initial=1e-9)) / stance.leg_length


def _footprints(stance: Stance, skins: list[SkinnedPoints]) -> Floats:
    """(4, 3) where the soles stand, from the place under the hips and in the body's frame."""
    middles = np.array([_sole(stance, skin) @ skin.points for skin in skins])
    prints: Floats = (middles - stance.middle("thigh")) @ stance.body * [1, 1, 0] / stance.leg_length
    return prints


def _shoulders(stance: Stance, transforms: Floats) -> tuple[Floats, float]:
    """From the hips: (F, 3) the middle of the shoulder joints, and the height of that at rest."""
    shoulders = pair(stance.parts, "upper_arm")
    posed = transform_points(transforms[:, shoulders], stance.joints[shoulders]).mean(1)
    rest = float((stance.middle("upper_arm") - stance.middle("thigh")) @ stance.body[:, 2])
    return posed / stance.leg_length, rest / stance.leg_length


def _tilt(trunk: Floats) -> Floats:
    """(F,) from 0 while its (F, 3, 3) frames are about level, to 1."""
    return smoothstep(*_TILTED, np.arccos(trunk[:, 2, 2].clip(-1, 1)))


def _trunk_frames(stance: Stance, transforms: Floats) -> Floats:
    """(F, 3, 3) the mean of where the hips and the chest turn the body's frame."""
    hips, chest = (transforms[:, stance.parts.get(part, stance.parts["hips"]), :3, :3] for part in ("hips", "chest"))
    return nearest_rotations(hips + chest) @ stance.body
