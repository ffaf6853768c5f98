"""The joints by which contacts are held: the pelvis, the four limbs, and for a touch the spine and the clavicles."""

from collections.abc import Sequence
from functools import cached_property
from itertools import product

import numpy as np

from ...core.arrays import Bools, Floats, Ints
from ...core.progress import Job
from ...humanoid.parts import ARM, LEG, SIDES
from ...posing.articulation import Hinge, articulate
from ...posing.limits import Limit
from ...posing.solver import PoseSolver
from ...posing.tasks import Task
from ...posing.timeline import Timeline
from ...rig.deformer import SkinnedPoints
from ...rig.rotations import transform_points
from .proxy import Proxy
from .tails import tail_bones
from .tuning import (
    ANIMAL_SCHEDULE,
    CLAVICLE_COST,
    CLAVICLE_RANGE,
    FLEXION_COST,
    LIMB_RANGE,
    MOST_FLEXION,
    PELVIS_COST,
    SCHEDULE,
    SPINE_COST,
    SPINE_RANGE,
    SWING_COST,
)

LIMBS = tuple(product((LEG, ARM), SIDES))
# The first joint is the world's. A limb has three in a row, and an arm has its clavicle before them.
PELVIS, SPINE, CLAVICLES = 1, 8, [9, 13]
ENDS = [4, 7, 12, 16]  # of LIMBS
MIDDLES = [end - 1 for end in ENDS]
_PARENTS = np.array([-1, 0, 1, 2, 3, 1, 5, 6, 1, 8, 9, 10, 11, 8, 13, 14, 15])
_GROUPS = np.array([0, 1, 2, 2, 2, 3, 3, 3, 4, 5, 6, 6, 6, 7, 8, 8, 8])  # of joints that are set free together


class Puppet:
    """A proxy's (F, n, 4, 4) transforms, and corrections to them. Hands and feet move without turning.

    Its own lengths are in legs.
    """

    def __init__(self, proxy: Proxy, transforms: Floats, fps: float) -> None:
        self.proxy, self.transforms, self.leg = proxy, transforms, proxy.stance.leg_length
        self.frames, self.timeline = np.arange(len(transforms)), Timeline(len(transforms), fps)
        self._bones = bones = _bones(proxy)
        used = np.flatnonzero(bones >= 0)
        self.carriers = used[proxy.tree.reduced(bones[used])[1]]  # (n,) the joint that moves each bone
        self.pivots = transform_points(transforms[:, bones.clip(0)], proxy.tree.heads[bones.clip(0)]) / self.leg
        rotations = transforms[:, bones.clip(0), :3, :3]
        rotations[:, 0] = np.eye(3)
        hinges = [Hinge(end - 1, end, proxy.stance.hinge(*limb)) for end, limb in zip(ENDS, LIMBS, strict=True)]
        leg = [(LIMB_RANGE, SWING_COST), (np.pi, FLEXION_COST), (0, 0)]
        arm = [(CLAVICLE_RANGE, CLAVICLE_COST), *leg]
        ranges, costs = np.transpose([(0, 0), (np.inf, PELVIS_COST), *leg, *leg, (SPINE_RANGE, SPINE_COST), *arm, *arm])
        ranges *= bones >= 0
        self.joints = articulate(_PARENTS, self.pivots, rotations, hinges, ranges, costs, MOST_FLEXION, [PELVIS])
        self.coordinates = np.zeros(self.joints.lowest.shape)
        self._pose()

    def improve(self, tasks: Sequence[Task], limits: Sequence[Limit], needed: Bools, reaching: Bools) -> Job[None]:
        """Both masks are (F, J): the joints with something to do, and those that the spine and clavicles may help."""
        joints, groups = self.joints, _GROUPS[self.joints.freedoms]
        carries = (joints.carries > 0) @ np.equal.outer(groups, groups)
        is_help = np.isin(joints.freedoms, [SPINE, *CLAVICLES])
        free = self.timeline.widen(needed @ (carries & ~is_help) | reaching @ carries) | (self.coordinates != 0)
        schedule = ANIMAL_SCHEDULE if self.proxy.stance.four_legged else SCHEDULE
        solver = PoseSolver(joints, self.timeline, schedule, tasks, limits)
        yield from solver.improve(self.coordinates, free, free.any(1), "Holding contacts")
        self._pose()

    def nobody(self) -> Bools:
        """A mask for `improve`, to be filled."""
        return np.zeros(self.pivots.shape[:2], bool)

    def skins(self, skin: SkinnedPoints) -> Bools:
        """(J, N) the points that go with each joint. An end has the near half of the bone above, as heels need."""
        joints = np.where(self._bends_by_itself[skin.owners], -1, self.carriers[skin.owners])
        ours, below = (self.proxy.tree.heads[self._bones[(joints + step) % len(_PARENTS)]] for step in (0, 1))
        is_nearer_the_end = np.linalg.norm(skin.points - below, axis=1) < np.linalg.norm(skin.points - ours, axis=1)
        skins: Bools = np.arange(len(_PARENTS))[:, None] == joints + (is_nearer_the_end & np.isin(joints, MIDDLES))
        return skins

    @cached_property
    def _bends_by_itself(self) -> Bools:
        return tail_bones(self.proxy)

    def _pose(self) -> None:
        self.corrections = self.joints.corrections(self.frames, self.coordinates)  # (F, J, 4, 4)
        self.places = transform_points(self.corrections, self.pivots)  # (F, J, 3)
        moves = self.corrections.copy()
        moves[..., :3, 3][:, ENDS], moves[:, ENDS, :3, :3] = (self.places - self.pivots)[:, ENDS], np.eye(3)
        moves[..., :3, 3] *= self.leg
        self.posed: Floats = moves[:, self.carriers] @ self.transforms


def _bones(proxy: Proxy) -> Ints:
    """(J,) the proxy's bone at each joint; -1 where it has none."""
    bones = np.full(len(_PARENTS), -1)
    bones[PELVIS] = 0
    for end, (limb, side) in zip(ENDS, LIMBS, strict=True):
        bones[end - 2 : end + 1] = [proxy.part(f"{part}.{side}") for part in limb]
    lineage, shoulders = proxy.tree.lineage, bones[np.add(CLAVICLES, 1)]
    # What carries one arm alone is its clavicle, and what carries both and no leg is the spine.
    spine = np.flatnonzero(lineage[shoulders].all(0) & ~lineage[bones[ENDS[:2]]].any(0))
    bones[SPINE] = spine[(len(spine) - 1) // 2] if len(spine) else -1
    for joint, ours, other in zip(CLAVICLES, shoulders, shoulders[::-1], strict=True):
        bones[joint] = next(iter(np.flatnonzero(lineage[ours] & ~lineage[other])[-2:-1]), -1)
    return bones
