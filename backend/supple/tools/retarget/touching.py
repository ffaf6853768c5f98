"""Keeping touches: a hand rests on the place of the target's own skin that has the address which the source touches."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ...core.arrays import Bools, Floats, Ints, smoothstep, unit
from ...humanoid.regions import Regions
from ...humanoid.touches import WIDEST_GAP, Toucher, nearness, palms
from ...posing.limits import Separations
from ...posing.tasks import Link
from ...rig.clip import Contact
from ...rig.rotations import transform_points
from .proxy import Proxy
from .puppet import ENDS, Puppet
from .tuning import (
    APPROACH_WEIGHT,
    CLASP_SLACK,
    CLASP_TIGHTNESS,
    CLASP_WEIGHT,
    FURTHEST_TOUCH,
    HANDS_WEIGHT,
    HOLD_OUT_OF_REACH,
    RESTING_WEIGHT,
    TOUCH_CLEARANCE,
    TOUCH_OUT_OF_REACH,
    TOUCH_SECONDS,
    TOUCH_SOFTNESS,
)

_HANDS = ("hand.L", "hand.R")
_CLOSINGS = 2  # steps by which two hands close the gap that a depth map leaves
_CELLS, _AT_ONCE = 64, 100  # along a side of a depth map; frames


@dataclass(frozen=True)
class Touch:
    """A contact as the source makes it, on f frames. Lengths are in `Regions.size`."""

    contact: Contact
    frames: Ints  # (f,)
    gaps: Floats  # (f,)
    # (f, 2, 3) addresses on the hand and on what it touches. Two hands have the way from the other palm to this one
    # instead, and the direction that they come together from: an address means little where fingers interlock.
    places: Floats

    def repeated(self, frames: Ints) -> "Touch":
        """In a clip that is made of these frames of its own."""
        now = np.flatnonzero(np.isin(frames, self.frames))
        rows = np.searchsorted(self.frames, frames[now])
        return Touch(self.contact, now, self.gaps[rows], self.places[rows])


def read_touch(contact: Contact, source: Toucher, partners: Mapping[str, Toucher]) -> Touch | None:
    """None for one that these sources cannot make: outside the clip, far from the hand, or on what they lack."""
    count, other, on = len(source.palms), partners.get(contact.partner, source), _touched(contact)
    is_lost = (contact.partner and other is source) or (
        other is source and on.endswith((contact.part, f"arm.{contact.part[-1]}"))
    )
    if is_lost or contact.part not in _HANDS or contact.part not in source.regions.named:
        return None
    if on not in other.regions.named or not len(frames := np.arange(count)[contact.frames]):
        return None
    near, seconds = source.nearness(contact.part, other, on, frames), TOUCH_SECONDS * source.clip.fps
    if near.gaps.min() > FURTHEST_TOUCH:
        return None
    if on in _HANDS:
        ours, theirs = (
            _grip(each.regions, each.poses(np.arange(count)), hand, contact)
            for each, hand in ((source, contact.part), (other, on))
        )
        across = (ours - theirs) / np.mean([source.regions.size, other.regions.size])
        approach = unit(ndimage.gaussian_filter1d(across, seconds, axis=0, mode="nearest"))
        places = np.stack([across, approach], 1)[frames]
    else:
        places = ndimage.gaussian_filter1d(np.stack([near.on_hand, near.on_region], 1), seconds, axis=0, mode="nearest")
    # Where the source comes nearest, the skins meet. Its other gaps count unless they are a stand-in's guess at a body.
    is_known = on in _HANDS or not (source.regions.is_stand_in or other.regions.is_stand_in)
    gaps = np.minimum(near.gaps, WIDEST_GAP)
    return Touch(contact, frames, (gaps - gaps.min()) * is_known, places)


def touch_misses(touch: Touch, ours: Puppet, theirs: Puppet) -> tuple[Floats, Floats]:
    """(f, 3) how far the hand has yet to move, and the place that it is to touch; both in the world."""
    regions, contact, on, parts = ours.proxy.regions, touch.contact, _touched(touch.contact), []
    hand, region = regions.named[contact.part], theirs.proxy.regions.named[on]
    size = (regions.size + theirs.proxy.regions.size) / 2
    for rows in np.array_split(np.arange(len(touch.frames)), len(touch.frames) // _AT_ONCE + 1):
        our_poses, their_poses = (each.proxy.whole(each.posed[touch.frames[rows]]) for each in (ours, theirs))
        first, second = touch.places[rows].swapaxes(0, 1)
        if on in _HANDS:
            point, normals = _grip(regions, our_poses, contact.part, contact), second
            place = _grip(theirs.proxy.regions, their_poses, on, contact)
            place = place + size * first * (CLASP_TIGHTNESS if contact.partner else 1.0)
        else:
            place, normals = region.cast(second, their_poses)
            point = hand.foremost(first, our_poses, -normals / (TOUCH_SOFTNESS * size))
        points, skin = hand.posed(our_poses) - point[:, None], region.posed(their_poses) - place[:, None]
        depths = overlaps(points, skin, normals, 1.2 * regions.spacing)
        depths = np.where(np.isfinite(depths), depths, 0.0)
        # A depth map overstates on the flanks of fingers. Closing in by the true distance cannot make them cross.
        for _ in range(_CLOSINGS if on in _HANDS and not _is_hold(contact) else 0):
            clear = points + depths[:, None, None] * normals[:, None]
            spare = [KDTree(other).query(own)[0].min() for own, other in zip(clear, skin, strict=True)]
            depths -= np.subtract(spare, regions.spacing / 2).clip(0.0)
        parts.append((point, place, normals, depths))
    points, places, normals, depths = map(np.concatenate, zip(*parts, strict=True))
    steps = (depths + np.maximum(touch.gaps, TOUCH_CLEARANCE) * size) * (not _is_hold(contact))
    if on in _HANDS and regions.is_stand_in:  # it has no skin to keep apart
        steps = steps.clip(max=0.0)
    return places - points + steps[:, None] * normals, places


def touch_task(touch: Touch, ours: Puppet, theirs: Puppet, firmness: float, busy: Bools, reaching: Bools) -> Link:
    """With its approach and release. They leave alone the (F,) frames that are nearer to another `busy` one.

    Marks in (F, J) `reaching` the joints that it moves.
    """
    contact, frames = touch.contact, touch.frames
    joint, anchor = ENDS[2 + _HANDS.index(contact.part)], 0 if contact.partner else _anchor(contact, ours)
    misses, places = (each / ours.leg for each in touch_misses(touch, ours, theirs))
    if contact.partner and contact.on in _HANDS and firmness < 1:
        misses /= 2  # the partner comes the other half of the way
    if anchor in ENDS:
        places, reaching[frames, anchor] = ours.places[frames, anchor], True
    reaching[frames, joint] = True
    reach = (HOLD_OUT_OF_REACH if contact.partner else TOUCH_OUT_OF_REACH) * ours.proxy.regions.size / ours.leg
    ease = 1 + (firmness == 1) * np.square(misses / reach).sum(1, keepdims=True) ** 2  # only in the last pass
    weight = RESTING_WEIGHT if _touched(contact) not in _HANDS else CLASP_WEIGHT if contact.partner else HANDS_WEIGHT

    goals, weights = ours.pivots[:, anchor].copy(), np.zeros((len(ours.frames), 1))
    goals[frames] = transform_points(np.linalg.inv(ours.corrections[frames, anchor]), places)
    corrections = np.zeros_like(goals)
    corrections[frames] = (ours.places - ours.pivots)[frames, joint] + misses - (places - goals[frames])
    weights[frames] = max(firmness, 0.1) * weight / ease
    # Before and after, the hand has a fading share of the correction on the nearest frame of the touch.
    away, (nearest,) = ndimage.distance_transform_edt(~ours.timeline.mask(frames), return_indices=True)
    fades = 1 - smoothstep(0.0, ours.timeline.reach, away)[:, None]
    is_own = (away > 0) & (away <= ndimage.distance_transform_edt(~busy))
    weights += is_own[:, None] * APPROACH_WEIGHT / weight * weights[nearest] * np.sqrt(fades)
    offsets = ours.pivots[:, joint] - goals + fades * corrections[nearest]
    return Link(joint, ours.pivots[:, joint], goals, weights, offsets, anchors=anchor)


def clasp_limit(touch: Touch, ours: Puppet, theirs: Puppet) -> Separations:
    """That a wrist goes no further from the partner's than in the source. The two hands may slide round each other."""
    joint, frames = ENDS[2 + _HANDS.index(touch.contact.part)], touch.frames
    other = theirs.places[frames, ENDS[2 + _HANDS.index(touch.contact.on)]] * theirs.leg / ours.leg
    size = (ours.proxy.regions.size + theirs.proxy.regions.size) / (2 * ours.leg)
    across = other - ours.places[frames, joint]
    spare = CLASP_SLACK * size * np.linalg.norm(touch.places[:, 0], axis=1) - np.linalg.norm(across, axis=1)
    moved = ((ours.places - ours.pivots)[frames, joint] * unit(across)).sum(1)
    return Separations.from_plane(ours.joints, joint, frames, ours.pivots[frames, joint], unit(across), moved - spare)


def touch_gaps(touch: Touch, ours: Puppet, theirs: Puppet) -> Floats:
    """(f,) how much further apart the two skins are than in the source."""
    regions, contact = ours.proxy.regions, touch.contact
    if contact.partner and contact.on in _HANDS:
        our_wrist, their_wrist = (
            _grip(each.proxy.regions, each.proxy.whole(each.posed[touch.frames]), hand, contact)
            for each, hand in ((ours, contact.part), (theirs, contact.on))
        )
        apart = np.linalg.norm(our_wrist - their_wrist, axis=1) / np.mean([regions.size, theirs.proxy.regions.size])
        further: Floats = apart - np.linalg.norm(touch.places[:, 0], axis=1)
        return further
    if contact.on == "prop":
        misses: Floats = np.linalg.norm(touch_misses(touch, ours, theirs)[0], axis=1) / regions.size
        return misses
    hand, region = regions.named[contact.part], theirs.proxy.regions.named[contact.on]
    our_poses, their_poses = (each.proxy.whole(each.posed[touch.frames]) for each in (ours, theirs))
    return nearness(hand, our_poses, region, their_poses, regions.size).gaps - touch.gaps


def can_touch(contact: Contact, proxies: Mapping[str, Proxy]) -> bool:
    """Whether the targets have skin on both parts. `proxies` are by `Contact.partner`."""
    hands, touched = (proxies[name].regions.named for name in ("", contact.partner))
    return contact.part in hands and _touched(contact) in touched


def overlaps(points: Floats, others: Floats, directions: Floats, cell: float) -> Floats:
    """(f,) how far (f, N, 3) points must move along (f, 3) directions to be clear of (f, M, 3) others, by depth maps.

    It is negative if there is a gap, and minus infinity if they pass each other. Only what is near the origin is seen.
    """
    across = unit(np.cross(directions, np.eye(3)[np.abs(directions).argmin(1)]))
    views, maps = np.stack([across, np.cross(directions, across), directions], -1), []
    for cloud, sign in ((points, -1), (others, 1)):
        seen = cloud @ views
        cells = np.floor(seen[..., :2] / cell).astype(int) + _CELLS // 2
        frames, which = np.nonzero(((cells >= 0) & (cells < _CELLS)).all(2) & (sign * seen[..., 2] < _CELLS * cell / 4))
        maps.append(np.full((len(cloud), _CELLS, _CELLS), -np.inf))
        np.maximum.at(maps[-1], (frames, *cells[frames, which].T), sign * seen[frames, which, 2])
    depths: Floats = (maps[0] + maps[1]).max((1, 2))
    return depths


def _anchor(contact: Contact, puppet: Puppet) -> int:
    region = puppet.proxy.regions.named[_touched(contact)]
    chest = puppet.proxy.stance.parts.get("chest", region.bone) if contact.on == "trunk" else region.bone
    return int(puppet.carriers[puppet.proxy.carriers[chest]])


def _grip(regions: Regions, transforms: Floats, hand: str, contact: Contact) -> Floats:
    """(f, 3) by which a hand is joined to another: its palm, or its wrist if that is a partner's."""
    if not contact.partner:
        return palms(regions, transforms)[:, _HANDS.index(hand)]
    return transform_points(
        transforms[:, regions.stance.parts[hand]], regions.stance.joints[regions.stance.parts[hand]]
    )


def _is_hold(contact: Contact) -> bool:
    """It is kept by the distance between two hands, whatever their skins do."""
    return contact.on == "prop" or (bool(contact.partner) and contact.on in _HANDS)


def _touched(contact: Contact) -> str:
    """The region. A prop joins a hand to the other."""
    return _HANDS[contact.part == "hand.L"] if contact.on == "prop" else contact.on
