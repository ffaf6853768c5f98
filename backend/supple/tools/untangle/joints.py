"""The joints that Untangle may turn, which cut the body into segments."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ...core.arrays import Bools, Floats, Ints
from ...humanoid.body_parts import find_parts, stands_on_four_legs
from ...humanoid.parts import ARM, LEG, SIDES, Figure, Parts, joined_parents, limb_bones, missing_parts
from ...humanoid.stance import Stance
from ...rig.character import lineage_of

# By kind of joint: how reluctant it is beyond what its flesh weighs, and the most degrees that it turns about an axis.
_KINDS = {
    "trunk": (40.0, 20),
    "neck": (10.0, 25),
    "head": (10.0, 30),
    "clavicle": (4.0, 20),
    "upper_arm": (1.0, 90),
    "forearm": (1.0, 90),
    "hand": (3.0, 40),
    "thigh": (1.0, 36),
    "shin": (1.0, 70),
    "foot": (2.0, 35),
    "other": (1.0, 60),
}
_ARM_MOMENT = 0.004  # of a human arm about its shoulder: the unit of cost
_LEAST_MOMENT = 0.001  # or a wrist would bend right back to spare the arm a centimetre
_LEAST_SPREAD, _LEAST_SHARE, _SPACING = 0.055, 0.004, 0.05  # for a joint that is no known part
_MOST_JOINTS = 40


@dataclass(frozen=True)
class Hinge:
    joint: int
    end: int  # the wrist or ankle
    axis: Floats  # (3,) at rest; flexion is positive


@dataclass(frozen=True, eq=False)
class Joints:
    """J joints, parents first. The first is the root, which never turns. Segment j is what joint j carries directly."""

    bones: Ints  # (J,)
    parents: Ints  # (J,)
    pivots: Floats  # (J, 3) at rest
    kinds: list[str]
    costs: Floats  # (J,) of a squared radian: the second moment of the subtree's skin
    hinges: list[Hinge]
    segments: Ints  # (B,) of each bone
    bone_parents: Ints  # (B,) with limbs that hang together
    height: float  # of a biped; the size of anything else

    @cached_property
    def lineage(self) -> Bools:
        """(J, J): whether the second joint is the first or an ancestor."""
        return lineage_of(np.append(-1, self.parents[1:]))

    @cached_property
    def between(self) -> Bools:
        """(J, J, J): the joints on the way from one segment to another."""
        return self.lineage[:, None] ^ self.lineage

    @cached_property
    def is_trunk(self) -> Bools:
        """(J,) the spine, the neck and the clavicles, whose skin is all one piece."""
        return np.isin(self.kinds, ["trunk", "neck", "clavicle"])

    @cached_property
    def fold_over(self) -> Bools:
        """(J, J) segments with nothing between them but the spine and one joint that is not a shoulder."""
        kinds = np.array(self.kinds)
        is_shoulder = kinds == "upper_arm"
        folds: Bools = ~(self.between & is_shoulder).any(-1) & ((self.between & ~self.is_trunk).sum(-1) <= 1)
        return folds

    @cached_property
    def limbs(self) -> Ints:
        """(J,) the first joint of each segment's limb; 0 for the trunk and head."""
        limbs, forks = np.zeros(len(self.bones), int), np.bincount(self.parents[1:], minlength=len(self.bones)) > 1
        for joint, parent in enumerate(self.parents[1:], 1):
            if self.kinds[joint] not in {"trunk", "neck", "head"}:
                limbs[joint] = joint if forks[parent] or not limbs[parent] else limbs[parent]
        return limbs

    @cached_property
    def ends(self) -> list[int]:
        """The segments that a body stands on."""
        return self.of_kind("hand", "foot") or [j for j in range(1, len(self.bones)) if j not in self.parents]

    @cached_property
    def freedoms(self) -> Ints:
        """(D,) the joint of each angle: one for a hinge, three for any other."""
        counts = np.full(len(self.bones), 3)
        counts[0], counts[[hinge.joint for hinge in self.hinges]] = 0, 1
        return np.repeat(np.arange(len(counts)), counts)

    @property
    def ranges(self) -> Floats:
        """(J,) radians."""
        return np.radians([_KINDS[kind][1] for kind in self.kinds])

    def of_kind(self, *kinds: str) -> list[int]:
        return [joint for joint, kind in enumerate(self.kinds) if kind in kinds]


def find_joints(figure: Figure, areas: Floats) -> Joints:
    """For a skinned figure of size 1, whose vertices have these areas. Fingers and faces stay as they are posed."""
    assert figure.vertices is not None and figure.weights is not None
    parts, kinds, hinges = find_parts(figure).parts, dict[int, str](), []
    if is_known := not missing_parts(parts):
        figure = replace(figure, skeleton=replace(figure.skeleton, parents=joined_parents(figure, parts)))
        kinds = _named_joints(figure, parts)
    assert figure.vertices is not None and figure.weights is not None
    heads, depths = figure.skeleton.heads, figure.lineage.sum(1)
    shares, spreads, moments = _subtree_moments(figure.weights, figure.vertices, areas / areas.sum(), figure)
    whole = np.flatnonzero(shares >= shares.max() - 1e-6)
    root = parts["hips"] if is_known else int(whole[depths[whole].argmax()])
    is_long = (spreads > _LEAST_SPREAD / (1 if is_known else 2)) & (shares > _LEAST_SHARE) & (shares < 0.95)

    spacing = _SPACING
    while len(bones := _choose(figure, root, kinds, is_long, spacing)) > _MOST_JOINTS:
        spacing *= 1.3
    segments = np.zeros(len(heads), int)
    for joint, bone in enumerate(bones[1:], 1):
        segments[figure.lineage[:, bone]] = joint
    above = figure.skeleton.parents[bones]
    parents = np.append(-1, np.where(above >= 0, segments[above], 0)[1:])
    height = 1.0
    if is_known:
        stance = Stance(figure, parts, heads, stands_on_four_legs(figure, parts))
        height = 1.0 if stance.four_legged else float(np.ptp(figure.vertices[areas > 0] @ stance.body[:, 2]))
        for limb, side in ((limb, side) for limb in (ARM, LEG) for side in SIDES):
            _, middle, end = segments[limb_bones(parts, limb, side)].tolist()
            hinges += [Hinge(middle, end, stance.hinge(limb, side))] if middle else []
    names = ["trunk", *(kinds.get(bone, "other") for bone in bones[1:])]
    costs = (moments[bones] + _LEAST_MOMENT) / _ARM_MOMENT * [_KINDS[name][0] for name in names]
    return Joints(
        np.array(bones), parents, heads[bones], names, costs, hinges, segments, figure.skeleton.parents, height
    )


def _named_joints(figure: Figure, parts: Parts) -> dict[int, str]:
    kinds = dict.fromkeys(figure.path(parts["hips"], parts.get("head", parts.get("chest", parts["hips"]))), "trunk")
    return kinds | {bone: kind for part, bone in parts.items() if (kind := part.partition(".")[0]) in _KINDS}


def _subtree_moments(weights: sparse.csr_array, points: Floats, areas: Floats, figure: Figure) -> list[Floats]:
    """(B,) each: the share of the skin below a bone, its radius, and its second moment about the bone's head."""
    terms = areas[:, None] * np.column_stack([np.ones(len(points)), points, np.square(points).sum(1)])
    sums = figure.lineage.T @ (weights.T @ terms)
    means = sums / np.maximum(sums[:, :1], 1e-30)
    variances = np.maximum(means[:, 4] - np.square(means[:, 1:4]).sum(1), 0.0)
    moments = sums[:, 0] * (variances + np.square(means[:, 1:4] - figure.skeleton.heads).sum(1))
    return [sums[:, 0], np.sqrt(variances), moments]


def _choose(figure: Figure, root: int, kinds: dict[int, str], is_long: Bools, spacing: float) -> list[int]:
    """Every known part; and of the spine, tails, ears and wings, joints that keep their distance."""
    heads, lineage = figure.skeleton.heads, figure.lineage
    limbs = [bone for bone, kind in kinds.items() if kind in (*ARM, *LEG)]
    is_fixed = lineage[[root, *kinds]].any(0) | lineage[:, limbs].any(1)  # twist bones, fingers
    chosen = [root]
    for bone in np.argsort(lineage.sum(1), kind="stable").tolist():
        above = next((other for other in chosen[::-1] if lineage[bone, other]), root)
        is_apart = np.linalg.norm(heads[bone] - heads[above]) > spacing
        if kinds.get(bone) == "trunk":
            is_joint = bool(is_apart)
        else:
            is_joint = bone in kinds or bool(is_apart and is_long[bone] and not is_fixed[bone])
        chosen += [bone] if is_joint and bone != root else []
    return chosen
