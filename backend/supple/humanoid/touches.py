"""Telling when a hand touches the body, the other hand or a partner, and where. Lengths are in `Regions.size`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist
from scipy.special import softmax

from ..core.arrays import Bools, Floats, Ints, runs, smoothstep, unit
from ..rig.clip import Clip, Contact
from ..rig.rotations import transform_points, turn_vectors
from .parts import ARM, SIDES, pair
from .regions import Region, Regions
from .stance import Stance


@dataclass(frozen=True)
class _Rule:
    """For one kind of touch."""

    begins: float  # the gap at which it does
    ends: float
    seconds: float = 0.0  # a briefer one is only a hand that passes by
    fastest: float = np.inf  # a second, over the skin


# A clap's nearest moment lies between two frames. A stand-in's skin is a guess, most of all at the chin.
WIDEST_GAP = 0.06
_CLAP, _ON_SKIN = _Rule(WIDEST_GAP, WIDEST_GAP), _Rule(0.025, 0.04)
_AT_REST, _ON_THE_HEAD = _Rule(0.03, 0.06, 0.5, 0.45), _Rule(0.09, 0.11, 0.5, 0.35)
_HOLDING_HANDS, _ON_A_PARTNER = _Rule(0.08, 0.14, 0.2), _Rule(0.05, 0.1, 0.2, 0.45)
_FAR = 0.22  # from a palm to its fingertips, and from one of a few samples of a region to the next
_HANGING = np.cos(np.radians(30))  # of both bones of an arm, from straight down
_CLASP = 0.22  # between the wrists of two hands that hold each other by the fingers
_STEADYING = 0.4  # seconds over which the nearer of two places is chosen
_SOFTNESS = 0.015  # skin that is this much further than the nearest still counts towards the place of a touch
# A grip: hands this near keep their places on each other so well, for so many seconds, while they move this far.
_GRIP_WIDTH, _GRIP_PLAY, _GRIP_SECONDS, _GRIP_TRAVEL = 0.6, 0.08, 0.7, 0.25
_COARSENESS, _NEAREST, _HAND_POINTS, _AT_ONCE = 1.6, 400, 200, 200


@dataclass(frozen=True)
class Nearness:
    """Of a hand to a region, on f frames."""

    gaps: Floats  # (f,)
    on_hand: Floats  # (f, 3) addresses
    on_region: Floats  # (f, 3)


class Toucher:
    """A body through a clip."""

    def __init__(self, stance: Stance, clip: Clip) -> None:
        self.regions, self.clip = Regions(stance, _COARSENESS), clip

    def poses(self, frames: Ints) -> Floats:
        """The last one holds, for a partner's clip may be longer."""
        return self.clip.transforms[np.minimum(frames, len(self.clip.transforms) - 1)]

    @cached_property
    def palms(self) -> Floats:
        return palms(self.regions, self.clip.transforms)

    def nearness(self, hand: str, other: "Toucher", on: str, frames: Ints) -> Nearness:
        ours, theirs = self.regions.named[hand], other.regions.named[on]
        return nearness(ours, self.poses(frames), theirs, other.poses(frames), self.regions.size)

    def touches(self, partners: Mapping[str, "Toucher"]) -> list[Contact]:
        """`partners` are by name. Hands that meet are listed once, for the left."""
        contacts = []
        for hand in (name for name in ("hand.L", "hand.R") if name in self.regions.named):
            own = [on for on in self.regions.named if not on.endswith((f"arm.{hand[-1]}", hand))]
            places = [(on, "") for on in own] + [
                (on, name) for name, partner in partners.items() for on in partner.regions.named
            ]
            gaps = np.array([self._touching(hand, partners.get(name, self), on) for on, name in places])
            is_hand = np.array([on.startswith("hand") for on, _ in places])
            is_arm = np.array(["arm" in on for on, _ in places])
            gaps[np.ix_(is_arm, np.isfinite(gaps[is_hand]).any(0))] = np.inf  # fingers reach past a wrist
            # A hand rests on one place of a body at a time, but may be in a knot of several hands.
            for kind in (*np.eye(len(places), dtype=bool)[is_hand], ~is_hand):
                for place, run in _nearest_runs(np.where(kind[:, None], gaps, np.inf), self.clip.fps):
                    if places[place] != ("hand.L", ""):
                        contacts.append(Contact(hand, run.start, run.stop - 1, *places[place]))
        if self.regions.named:
            is_grip = self._gripping()
            of_arms = [each for each in contacts if not each.partner and each.on.startswith(("hand", "forearm"))]
            within = [each for each in of_arms if is_grip[each.frames].all()]
            contacts = [each for each in contacts if each not in within]
            for contact in (each for each in of_arms if each not in within):
                is_grip[contact.frames] = False
            contacts += [Contact("hand.L", run.start, run.stop - 1, "prop") for run in runs(is_grip)]
        return contacts

    def _touching(self, hand: str, other: "Toucher", on: str) -> Floats:
        """(F,) gaps; infinite while it is no touch."""
        frames, region, size = np.arange(len(self.clip.transforms)), other.regions.named[on], self.regions.size
        palms, rule, fps = self.palms[:, SIDES.index(hand[-1])], self._rule(other, on), self.clip.fps
        shortest = np.ones(np.clip(round(rule.seconds * fps), 1, len(frames)))
        # Whether a hanging hand meets the thigh, a stand-in cannot tell.
        may_touch = ~self._is_hanging(hand[-1]) if rule is _AT_REST else frames >= 0
        if len(frames) > 1 and rule.fastest < np.inf:
            carrier = other.clip.transforms[frames.clip(max=len(other.palms) - 1), region.bone]
            local = turn_vectors(carrier.swapaxes(1, 2), palms - carrier[:, :3, 3])
            speeds = np.linalg.norm(np.gradient(local, axis=0), axis=1) * fps / size
            may_touch &= ndimage.median_filter(speeds, round(0.2 * fps) | 1) < rule.fastest
        gaps, near = np.full(len(frames), np.inf), np.flatnonzero(ndimage.binary_opening(may_touch, shortest))
        if len(near := near[_distances(palms[near], region, other.poses(near)) < (rule.ends + _FAR) * size]):
            gaps[near] = self.nearness(hand, other, on, near).gaps
        if rule is _HOLDING_HANDS:  # capture loses the angles of hands that clasp
            wrists = np.linalg.norm(self._joint(hand, frames) - other._joint(on, frames), axis=1)
            gaps = np.minimum(gaps, (wrists / size - _CLASP).clip(0.0))
        is_touch = ndimage.binary_opening(gaps < rule.ends, shortest)
        return np.where(ndimage.binary_propagation(is_touch & (gaps < rule.begins), mask=is_touch), gaps, np.inf)

    def _rule(self, other: "Toucher", on: str) -> _Rule:
        if on.startswith("hand"):
            return _CLAP if other is self else _HOLDING_HANDS
        if other is not self:
            return _ON_A_PARTNER
        return _ON_SKIN if not self.regions.is_stand_in else _ON_THE_HEAD if on == "head" else _AT_REST

    def _joint(self, part: str, frames: Ints) -> Floats:
        bone = (stance := self.regions.stance).parts[part]
        return transform_points(self.clip.transforms[frames.clip(max=len(self.palms) - 1), bone], stance.joints[bone])

    def _is_hanging(self, side: str) -> Bools:
        joints = np.stack([self._joint(f"{part}.{side}", np.arange(len(self.palms))) for part in ARM], 1)
        is_hanging: Bools = (unit(np.diff(joints, axis=1))[..., 2] < -_HANGING).all(1)
        return is_hanging

    def _gripping(self) -> Bools:
        """(F,) whether the hands move as one, as on a sword, a broom or a box."""
        transforms, parts, size = self.clip.transforms, self.regions.stance.parts, self.regions.size
        window = round(_GRIP_SECONDS * self.clip.fps) | 1

        def seen_from(part: str, vectors: Floats) -> Floats:
            return turn_vectors(transforms[:, parts.get(part, parts["hips"])].swapaxes(1, 2), vectors) / size

        def play(values: Floats) -> Floats:
            most, least = (
                each(values, window, axis=0) for each in (ndimage.maximum_filter1d, ndimage.minimum_filter1d)
            )
            lengths: Floats = np.linalg.norm(most - least, axis=1)
            return lengths

        across = seen_from("hand.R", self.palms[:, 0] - self.palms[:, 1])
        hips = transform_points(transforms[:, parts["hips"]], self.regions.stance.joints[parts["hips"]])
        widths = np.linalg.norm(across, axis=1)
        has_moved = play(seen_from("chest", self.palms[:, 1] - hips)) > _GRIP_TRAVEL
        is_grip: Bools = (play(across) < _GRIP_PLAY) & (widths < _GRIP_WIDTH) & has_moved
        if is_grip.any():  # wrists turn in a swing, so it lasts for as long as the hands come no further apart
            _, (nearest,) = ndimage.distance_transform_edt(~is_grip, return_indices=True)
            is_grip = ndimage.binary_propagation(is_grip, mask=widths < widths[nearest] + _GRIP_PLAY)
        return is_grip


def find_touches(stance: Stance, clip: Clip) -> list[Contact]:
    """Of a body's hands on itself. The clip moves the stance's figure."""
    return Toucher(stance, clip).touches({})


def palms(regions: Regions, transforms: Floats) -> Floats:
    """(F, 2, 3) the middle of the left and the right."""
    stance = regions.stance
    hands, frames = pair(stance.parts, "hand"), stance.frames({})
    along = np.array([frames.get(f"hand.{side}", stance.body)[:, 2] for side in SIDES])
    return transform_points(transforms[:, hands], stance.joints[hands] + 0.08 * regions.size * along)


def nearness(hand: Region, our_poses: Floats, region: Region, their_poses: Floats, size: float) -> Nearness:
    """Under (f, B, 4, 4) poses of the two bodies, which may be one."""
    some_of_hand, rows = slice(None, None, len(hand.addresses) // _HAND_POINTS + 1), []
    for some in np.array_split(np.arange(len(our_poses)), len(our_poses) // _AT_ONCE + 1):
        points, skin = hand.skin.posed(our_poses[some], some_of_hand), region.posed(their_poses[some])
        points, skin = ((each - points.mean(1, keepdims=True)) / size for each in (points, skin))
        near = np.argpartition(np.square(skin).sum(2), min(_NEAREST, skin.shape[1] - 1), axis=1)[:, :_NEAREST]
        skin = np.take_along_axis(skin, near[..., None], 1)
        of_hand, of_skin = np.empty(points.shape[:2]), np.empty(skin.shape[:2])  # each one's distance from the other
        for frame, squares in enumerate(map(partial(cdist, metric="sqeuclidean"), points, skin)):  # one fits the cache
            of_hand[frame], of_skin[frame] = np.sqrt(squares.min(1)), np.sqrt(squares.min(0))
        gaps = of_hand.min(1)
        # Fingers that are far from the skin must be curled towards it, so the place is then the one before the palm.
        is_far = smoothstep(0.0, WIDEST_GAP, gaps)[:, None]
        distances = (1 - is_far) * of_skin + is_far * np.linalg.norm(skin, axis=2)
        on_region = (softmax(-distances / _SOFTNESS, 1)[:, None] @ region.addresses[near])[:, 0]
        on_hand = softmax(-of_hand / _SOFTNESS, 1) @ hand.addresses[some_of_hand]
        rows.append((gaps, on_hand, on_region))
    return Nearness(*map(np.concatenate, zip(*rows, strict=True)))


def _distances(points: Floats, region: Region, transforms: Floats) -> Floats:
    """(F,) from each of (F, 3) points to a few of a region's samples."""
    few = slice(None, None, len(region.addresses) // 60 + 1)
    distances: Floats = np.linalg.norm(region.skin.posed(transforms, few) - points[:, None], axis=2).min(1)
    return distances


def _nearest_runs(gaps: Floats, fps: float) -> list[tuple[int, slice]]:
    """From (places, F) gaps, which place is touched when. A hand on the border of two does not flit between them."""
    is_touch = np.isfinite(gaps)
    scores = ndimage.gaussian_filter1d(np.exp(-gaps / WIDEST_GAP), _STEADYING * fps, axis=1, mode="nearest")
    best = np.where(is_touch, scores, -1.0).argmax(0)
    chosen = [(place, run) for place in range(len(gaps)) for run in runs(is_touch[place] & (best == place))]
    # What is left of a touch beside a nearer one may be too brief to mean anything.
    whole = {(place, run.start, run.stop) for place in range(len(gaps)) for run in runs(is_touch[place])}
    return [(at, run) for at, run in chosen if (at, run.start, run.stop) in whole or run.stop - run.start > 0.2 * fps]
