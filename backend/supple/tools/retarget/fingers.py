"""A relaxed hand, for a source that has no finger motion. It is the same hand whatever the target's rest pose."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from ...core.arrays import Floats, interpolate, smoothstep, unit
from ...core.linalg.smoothing import envelope
from ...humanoid.parts import ARM, FINGERS, SIDES, pair
from ...humanoid.stance import Stance, frame_from, swing
from ...rig.character import Character
from ...rig.clip import Clip
from ...rig.rotations import rigid_transforms, transform_points
from .mapping import Mapping
from .performer import Performer
from .proxy import Proxy

# Degrees by which each of a finger's three bones points out of the palm's plane, then towards the thumb's side.
_RELAXED = {
    "thumb": ((26, 28, 36), (34, 15, 0)),
    "index": ((14, 38, 50), (-1, -1, -1)),
    "middle": ((19, 49, 64), (0, 0, 0)),
    "ring": ((23, 58, 75), (2, 2, 2)),
    "little": ((27, 65, 85), (4, 4, 4)),
}
_OPEN = {
    "thumb": ((12, 4, 0), (45, 42, 40)),
    "index": ((0, 0, 0), (7, 7, 7)),
    "middle": ((0, 0, 0), (0, 0, 0)),
    "ring": ((0, 0, 0), (-6, -6, -6)),
    "little": ((0, 0, 0), (-14, -14, -14)),
}
_KNUCKLES = 0.4  # of a hand's length: a joint nearer to the wrist lies in the palm
_STIFF = np.radians(3)  # a finger that turns less than this in the whole clip was not captured
_POSED = np.radians(20)  # from its rest pose: a finger that is held further, as in a fist, means something
_OPENING = 0.15  # seconds before and after the middle of the ease
_CLAPPING = 0.25, 0.55  # arm lengths between the source's wrists, from open hands to relaxed ones


def idle_fingers(performer: Performer, target: Stance, mapping: Mapping) -> dict[tuple[str, str], list[int]]:
    """The target's bones by finger and side, on each hand that the source leaves stiff. Offsets keep a finger out."""
    sides = [side for side in SIDES if not target.four_legged and _is_stiff(performer, side)]
    return {
        (finger, side): bones
        for side in sides
        for finger, bones in (_named_fingers(target, side) or _mitten(target, side)).items()
        if mapping.offsets.keys().isdisjoint(bones)
    }


def with_fingers(mapping: Mapping, fingers: dict[tuple[str, str], list[int]]) -> Mapping:
    """A bone with an offset is driven, even if that is zero and the source lacks it."""
    return replace(mapping, offsets=mapping.offsets | {bone: (0, 0, 0) for own in fingers.values() for bone in own})


def relax_hands(performer: Performer, proxy: Proxy, clip: Clip, fingers: dict[tuple[str, str], list[int]]) -> Floats:
    """The clip's transforms with those fingers curled. A hand opens to lie on the floor, or against the other."""
    stance, transforms = proxy.stance, clip.transforms.copy()
    wrists = performer.joints[:, pair(performer.stance.parts, "hand")]
    meeting = 1 - smoothstep(
        *_CLAPPING, np.linalg.norm(wrists[:, 0] - wrists[:, 1], axis=1) / performer.stance.length(ARM)
    )
    frames = stance.frames({})
    for (finger, side), bones in fingers.items():
        openness = _eased(np.maximum(clip.planted(f"hand.{side}"), meeting), clip)[:, None, None]
        angles = np.radians((1 - openness) * _RELAXED[finger] + openness * _OPEN[finger])
        angles = angles @ _shares(len(bones))
        turns = _turns(finger, _directions(stance, bones), frames[f"hand.{side}"], side, angles)
        hand = clip.transforms[:, proxy.part(f"hand.{side}")]
        for bone, turn in zip(map(proxy.index.__getitem__, bones), turns, strict=True):
            head = proxy.tree.heads[bone]
            place = transform_points(transforms[:, proxy.tree.parents[bone]], head)
            transforms[:, proxy.tree.lineage[:, bone]] = rigid_transforms(hand[:, :3, :3] @ turn, head, place)[:, None]
    return transforms


def _named_fingers(stance: Stance, side: str) -> dict[str, list[int]]:
    parts = {finger: [f"{finger}{joint}.{side}" for joint in (1, 2, 3)] for finger in FINGERS}
    bones = {finger: [stance.parts[part] for part in own if part in stance.parts] for finger, own in parts.items()}
    return {finger: own for finger, own in bones.items() if own}


def _mitten(stance: Stance, side: str) -> dict[str, list[int]]:
    """A hand of two chains: a thumb, and a longer one for all the fingers, which bends from its knuckles on."""
    figure, hand = stance.figure, stance.parts[f"hand.{side}"]
    if not len(skin := _skin_below(figure, hand)):
        return {}
    skeleton, has_flesh = figure.skeleton, figure.weights.sum(axis=0) > 0
    tops = np.flatnonzero(skeleton.parents == hand)
    chains = [own for top in tops if len(own := skeleton.order[(skeleton.lineage[:, top] & has_flesh)[skeleton.order]])]
    if len(chains) != 2:
        return {}
    along = stance.frames({})[f"hand.{side}"][:, 2]
    reaches = (stance.joints - stance.joints[hand]) @ along / ((skin - stance.joints[hand]) @ along).max()
    thumb, fingers = sorted(chains, key=lambda chain: reaches[chain[-1]])
    fingers = fingers[reaches[fingers] > _KNUCKLES]
    return {"thumb": thumb[-3:].tolist(), "middle": fingers[:3].tolist()} if len(fingers) else {}


def _skin_below(figure: Character, bone: int) -> Floats:
    is_below = figure.skeleton.lineage[:, bone]
    return figure.vertices[figure.weights @ is_below > 0.5] if figure.has_skin else np.zeros((0, 3))


def _is_stiff(performer: Performer, side: str) -> bool:
    parts, rotations = performer.stance.parts, performer.rotations
    fingers = [bone for part, bone in parts.items() if part.startswith(FINGERS) and part.endswith(side)]
    local = rotations[:, [parts[f"hand.{side}"]]].swapaxes(-1, -2) @ rotations[:, fingers]

    def widest(turns: Floats) -> float:
        return float(np.arccos(np.clip((np.einsum("...ii", turns).min(initial=3.0) - 1) / 2, -1, 1)))

    return widest(local) < _POSED and widest(local[0].swapaxes(-1, -2) @ local) < _STIFF


def _eased(values: Floats, clip: Clip) -> Floats:
    if not clip.is_loop:
        return envelope(values, _OPENING * clip.fps)
    period = len(values) - 1
    return envelope(np.tile(values[:-1], 3), _OPENING * clip.fps)[period : 2 * period + 1]


def _shares(count: int) -> Floats:
    """(3, count): fewer bones each point as the part of the finger that they stand for."""
    return interpolate((np.arange(count) + 0.5) * 3 / count - 0.5, np.arange(3.0), np.eye(3)).T


def _directions(stance: Stance, bones: list[int]) -> Floats:
    """(n, 3) of a finger's bones at rest. The last points at the middle of its skin, for its tail is only a guess."""
    figure, last = stance.figure, bones[-1]
    steps = np.diff(stance.joints[[figure.skeleton.parents[bones[0]], *bones]], axis=0)
    skin = _skin_below(figure, last)
    tip = skin.mean(0) - stance.joints[last] if len(skin) else steps[-1]
    return unit(np.vstack([steps[1:], tip if tip @ steps[-1] > 0 else steps[-1]]))


def _turns(finger: str, directions: Floats, hand: Floats, side: str, angles: Floats) -> list[Floats]:
    """(F, 3, 3) for each bone, in rest space, from (F, 2, n) bends and splays."""
    palm, across, along = hand.T
    thumbwards, turns = across * (-1 if side == "L" else 1), []
    for direction, (bend, splay) in zip(directions, angles.transpose(2, 1, 0), strict=True):
        # The bone is first laid along the hand. A finger's hinge lies across that, but a thumb keeps its own roll.
        laid = (
            swing(direction, along)
            if finger == "thumb"
            else hand @ frame_from(direction, np.cross(across, direction)).T
        )
        splayed = Rotation.from_rotvec(np.outer(splay, np.cross(along, thumbwards)))
        turns.append((splayed * Rotation.from_rotvec(np.outer(bend, np.cross(along, palm)))).as_matrix() @ laid)
    return turns
