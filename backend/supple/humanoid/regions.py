"""A body's skin in regions, on which each place has an address that means the same on every body.

On the trunk or a limb, that is the angle round it and the share of its length. On the head or a hand, it is the
direction from its middle. So the chin of a man is the chin of a rabbit.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import softmax

from ..core.arrays import Floats, spread_directions, unit
from ..geometry.surface import even_samples
from ..rig.character import Character
from ..rig.deformer import SkinnedPoints
from ..rig.skeleton import lineage_of
from .parts import ARM, LEG, SIDES, joined_parents, limb_bones
from .stance import Stance, frame_from

SPACING = 0.016  # arm and leg lengths, averaged, between samples: about a centimetre on a human
_BLUR, _WIDE_BLUR = 0.12, 0.6  # of an address: radians, or shares of half a length
_OUTERMOST = 4.0  # the preference for skin further out, over the inside of a mouth or a body under clothes
# Half the width and depth of an average adult, and half the length of what is no tube, in leg lengths.
_STAND_IN = {
    "trunk": (0.18, 0.13),
    "upper_arm": (0.055, 0.055),
    "forearm": (0.045, 0.045),
    "thigh": (0.09, 0.09),
    "shin": (0.06, 0.06),
    "head": (0.095, 0.12, 0.14),
    "hand": (0.03, 0.05, 0.12),
}
_JAW = 0.6  # the slope by which the lower half of a head juts forwards, so that its chin is under its brow
_HEAD_OVER_SHOULDERS, _TRUNK_BEYOND_JOINTS = 0.26, 1.25  # in legs; as a share of the length between them


@dataclass(frozen=True, eq=False)
class Region:
    bone: int  # that carries it most
    skin: SkinnedPoints  # N samples
    normals: SkinnedPoints  # of the tube or ellipsoid that it resembles
    addresses: Floats  # (N, 3)
    radii: Floats  # (N,) how far out each is; about 1

    def posed(self, transforms: Floats) -> Floats:
        """(f, N, 3) under the whole skeleton's (f, B, 4, 4)."""
        return self.skin.posed(transforms)

    def cast(self, addresses: Floats, transforms: Floats) -> tuple[Floats, Floats]:
        """(f, 3) places and normals of the skin at (f, 3) addresses, one for each pose."""
        shares = softmax(_OUTERMOST * self.radii + self._likeness(addresses, _BLUR), 1)[:, None]
        normals = self.normals.posed(transforms * [1, 1, 1, 0])
        return (shares @ self.posed(transforms))[:, 0], unit((shares @ normals)[:, 0])

    def foremost(self, addresses: Floats, transforms: Floats, directions: Floats) -> Floats:
        """(f, 3) the skin about those addresses that leads in (f, 3) directions; the longer they are, the more so."""
        points = self.posed(transforms)
        shares = softmax((points @ directions[..., None])[..., 0] + self._likeness(addresses, _WIDE_BLUR), 1)
        places: Floats = (shares[:, None] @ points)[:, 0]
        return places

    def _likeness(self, addresses: Floats, blur: float) -> Floats:
        """(f, N) the logarithm of a Gaussian, but for a constant in each row."""
        scores: Floats = (addresses @ self.addresses.T - np.square(self.addresses).sum(1) / 2) / blur**2
        return scores


@dataclass(frozen=True)
class _Axis:
    """Where a region lies by its joints alone."""

    name: str
    bone: int
    middle: Floats
    frame: Floats  # (3, 3) left, back, along
    half_length: float  # 0 for a head or a hand


class Regions:
    """Of a biped. One without skin gets a stand-in of human proportions."""

    def __init__(self, stance: Stance, coarseness: float = 1.0) -> None:
        self.stance, self.is_stand_in = stance, not stance.figure.has_skin
        self.size = (stance.leg_length + stance.length(ARM) * 1.5) / 2  # a human's leg
        self.spacing = SPACING * self.size * coarseness

    @cached_property
    def named(self) -> dict[str, Region]:
        """By TOUCHED_PARTS; without those that have no skin."""
        axes = [] if self.stance.four_legged else list(self._axes())
        skins = map(self._stand_in, axes) if self.is_stand_in else self._own_skins(axes)
        return {axis.name: _region(axis, skin) for axis, skin in zip(axes, skins, strict=True) if len(skin.points) > 3}

    def _axes(self) -> Iterator[_Axis]:
        """Each before those that hang from it."""
        stance, parts, frames = self.stance, self.stance.parts, self.stance.frames({})

        def tube(name: str, bone: int, start: Floats, stop: Floats, left: Floats) -> _Axis:
            half = float(np.linalg.norm(stop - start)) / 2
            return _Axis(name, bone, (start + stop) / 2, frame_from(stop - start, left), half)

        shoulders, (left, _, up) = stance.middle("upper_arm"), stance.body.T
        yield tube("trunk", parts["hips"], stance.middle("thigh"), shoulders, left)
        if "head" in parts:
            joint = stance.joints[parts["head"]]
            rise = np.clip(_HEAD_OVER_SHOULDERS - (joint - shoulders) @ up / self.size, 0.0, 0.1)
            yield _Axis(
                "head", parts["head"], joint + self.size * frames["head"] @ [0, -0.045, rise], frames["head"], 0
            )
        for side in SIDES:
            for limb in (ARM, LEG):
                bones = limb_bones(parts, limb, side)
                for part, bone, below in zip(limb, bones, bones[1:], strict=False):
                    name = f"{part}.{side}"
                    yield tube(name, bone, stance.joints[bone], stance.joints[below], frames[name][:, 0])
            hand, frame = parts[f"hand.{side}"], frames[f"hand.{side}"]
            yield _Axis(f"hand.{side}", hand, stance.joints[hand] + 0.12 * self.size * frame[:, 2], frame, 0)

    def _own_skins(self, axes: list[_Axis]) -> list[SkinnedPoints]:
        skin = skin_samples(self.stance.figure, self.spacing)
        lineage, owners = lineage_of(joined_parents(self.stance.figure, self.stance.parts)), skin.owners
        labels = np.full(len(owners), -1)
        for label, axis in enumerate(axes):
            labels[lineage[owners, axis.bone]] = label
        return [skin.take(labels == label) for label in range(len(axes))]

    def _stand_in(self, axis: _Axis) -> SkinnedPoints:
        stance, radii = self.stance, self.size * np.array(_STAND_IN[axis.name.partition(".")[0]])
        if axis.half_length:
            half = axis.half_length * (_TRUNK_BEYOND_JOINTS if axis.name == "trunk" else 1.0)
            turns, along = np.meshgrid(
                np.arange(0, 2 * np.pi, self.spacing / radii.mean()), np.arange(-half, half, self.spacing)
            )
            local = np.stack([radii[0] * np.cos(turns), radii[1] * np.sin(turns), along], -1).reshape(-1, 3)
        else:
            local = spread_directions(round(4 * np.pi * (radii.mean() / self.spacing) ** 2)) * radii
        if axis.name == "head":
            local[:, 1] += _JAW * local[:, 2].clip(max=0.0)
        points, bones = axis.middle + local @ axis.frame.T, np.full(len(local), axis.bone)
        if axis.name == "trunk":  # each slice goes with the joint of the spine below it
            spine = np.array([axis.bone, *stance.figure.skeleton.path(axis.bone, stance.parts.get("chest", axis.bone))])
            heights = (stance.joints[spine[1:]] - axis.middle) @ axis.frame[:, 2]
            bones = spine[(local[:, 2:] > heights).sum(1)]
        weights = sparse.csr_array(sparse.eye_array(len(stance.joints), format="csr")[bones])
        return SkinnedPoints.linear(points, weights)


def skin_samples(character: Character, spacing: float) -> SkinnedPoints:
    """Even ones. A skin without faces has only its vertices to offer."""
    skin = SkinnedPoints.linear(character.vertices, character.weights)
    if len(character.triangles):
        return skin.mixed(even_samples(character, spacing).interpolation)
    return skin.take(np.unique(character.vertices // spacing, axis=0, return_index=True)[1])


def _region(axis: _Axis, skin: SkinnedPoints) -> Region:
    local = (skin.points - axis.middle) @ axis.frame
    # By quartiles, so that ears and fingers do not move the middle.
    low, middle, high = np.percentile(local, [25, 50, 75], axis=0)
    radii, round_axes = np.maximum(high - low, 1e-3 * (high - low).max() + 1e-12), [1, 1, not axis.half_length]
    outwards = (local - middle) / radii * round_axes
    addresses = unit(outwards)
    if axis.half_length:
        addresses[:, 2] = 2 * local[:, 2] / axis.half_length
    normals = SkinnedPoints.linear(unit(outwards / radii) @ axis.frame.T, skin.weights)
    distances = np.linalg.norm(outwards, axis=1)
    return Region(axis.bone, skin, normals, addresses, distances / max(np.median(distances), 1e-12))
