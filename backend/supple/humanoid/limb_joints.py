"""Which bones of a chain are a limb's three joints, and which of a hand's are its fingers."""

from itertools import combinations

import numpy as np

from ..core.arrays import Floats, unit
from .bone_names import part_of
from .branching import Branching
from .parts import ARM, FINGERS, LEG

_PAW = 0.25  # of a leg's height: the highest that a wrist, a fetlock or the ball of a foot stands
_STRAIGHT = np.radians(10)  # a joint that bends less at rest may only be where a twist bone starts


def choose_joints(tree: Branching, chain: list[int], other: list[int], limb: tuple[str, ...]) -> tuple[list[int], bool]:
    """Shoulder, elbow and wrist, or hip, knee and ankle; and whether another choice came close.

    The two segments are about equally long, make up most of the chain, and do not bend in between.
    """
    total = sum(map(tree.distance, chain, chain[1:]))
    palm = next((bone for bone in chain[2:] if _is_palm(tree, bone, total)), None) if limb == ARM else None
    chain = chain if palm is None else chain[: chain.index(palm) + 1]
    # Of joints that all but coincide, the last is the one whose bone has length. A foot may really be that short.
    least = np.where(np.arange(len(chain)) < len(chain) / 2, 0.04, 0.005) * total
    joints = [bone for at, bone in enumerate(chain[:-1]) if tree.distance(bone, chain[at + 1]) > least[at]] + chain[-1:]
    if len(joints) < 3:
        return [], True
    points = tree.poses[:, joints]
    steps = np.diff(points, axis=1)
    way = np.append(0.0, np.cumsum(np.linalg.norm(steps[0], axis=-1))) / total
    bends = np.arccos((unit(steps[:, 1:]) * unit(steps[:, :-1])).sum(-1).clip(-1, 1)).mean(0)
    skip_costs = np.concatenate([[0.0], 0.15 + np.maximum(bends - 0.25, 0.0), [0.0]])
    from_other = np.linalg.norm(points[0, :, None] - tree.heads[other], axis=-1).min(1) / total
    hints = [part_of(tree.names[bone]) for bone in joints]
    first_lateral = int(np.argmax(from_other > 0.06))

    def score(choice: tuple[int, int, int]) -> float:
        base, middle, end = choice
        imbalance = abs(np.log((way[middle] - way[base]) / (way[end] - way[middle]) / 1.05))
        value = way[end] - way[base] - imbalance - skip_costs[base + 1 : end].sum() + skip_costs[middle]
        value -= (
            base != first_lateral if limb == LEG else 0.5 * (from_other[base] < 0.15) + 3 * max(way[base] - 0.35, 0)
        )
        value -= palm is not None and joints[end] != palm
        return float(
            value
            + sum(0.6 * (hints[at] == part) - (hints[at] == "helper") for at, part in zip(choice, limb, strict=True))
        )

    best, *others = sorted(combinations(range(len(joints)), 3), key=score, reverse=True)
    return [joints[at] for at in best], bool(others) and score(best) - score(others[0]) < 0.15


def choose_animal_joints(tree: Branching, chain: list[int], pointing: Floats, up: Floats) -> tuple[list[int], bool]:
    """Hip, knee and paw, or shoulder, elbow and paw; and whether the second had to be guessed.

    A leg zigzags. Its knee is the first joint that points forwards, and its elbow the first that points backwards:
    `pointing` is that way. Above them may be a pelvis or a shoulder blade, and below a hock or a horse's "knee".
    """
    points = tree.heads[chain]
    heights, steps = (points - points[-1]) @ up, np.diff(points, axis=0)
    is_descending = -steps @ up > 0.05 * heights.max()
    bends = -np.diff(np.arctan2(steps @ pointing, -steps @ up), prepend=0.0)  # of each joint, towards `pointing`
    joints = [at for at in range(1, len(steps)) if is_descending[at - 1] and is_descending[at]] or [1]
    bent = [at for at in joints if bends[at] > _STRAIGHT and heights[at] > 0.4 * heights.max()]
    middle = bent[0] if bent else min(joints, key=lambda at: abs(heights[at] - 0.6 * heights.max()))
    top = middle - 1
    while top and unit(steps[top - 1]) @ unit(steps[top]) > np.cos(_STRAIGHT / 2):
        top -= 1
    end = next((at for at in range(middle + 1, len(chain)) if heights[at] < _PAW * heights[top]), -1)
    return [chain[top], chain[middle], chain[end]], not bent and len(joints) > 1


def find_fingers(tree: Branching, hand: int) -> dict[str, int]:
    """Parts without their side. None for a hand of fewer than three digits, which capture only pretends to move."""
    chains = [tree.chain(start) for start in _digit_starts(tree, hand)]
    chains = sorted((chain for chain in chains if len(chain) > 1), key=lambda chain: -tree.reach[chain[0]])[:5]
    if len(chains) < 3:
        return {}
    named = [chain for chain in chains if part_of(tree.names[chain[1]]) == "thumb"]
    directions = unit(np.array([tree.heads[chain[-1]] - tree.heads[hand] for chain in chains]))
    thumb = named[0] if named else chains[int((directions @ directions.sum(0)).argmin())]
    fingers = [_without_metacarpal(tree, hand, chain) for chain in chains if chain is not thumb]
    fingers.sort(key=lambda chain: tree.distance(chain[0], thumb[1]))
    digits = zip(FINGERS, [thumb, *fingers], strict=False)
    return {f"{name}{number}": bone for name, chain in digits for number, bone in enumerate(chain[:3], 1)}


def _is_palm(tree: Branching, bone: int, limb_length: float) -> bool:
    children = tree.children[bone]
    is_forked = sum(bool(tree.children[child]) for child in children) > 1
    return (is_forked or len(children) > 1) and tree.reach[bone] < (0.42 if is_forked else 0.2) * limb_length


def _digit_starts(tree: Branching, bone: int) -> list[int]:
    """The first bone of each unbranched chain below a bone."""
    starts = []
    for child in tree.children[bone]:
        fork = next((below for below in tree.chain(child) if len(tree.children[below]) > 1), None)
        starts += [child] if fork is None else _digit_starts(tree, fork)
    return starts


def _without_metacarpal(tree: Branching, hand: int, chain: list[int]) -> list[int]:
    return (
        chain[1:] if len(chain) > 3 and tree.distance(hand, chain[0]) < 0.55 * tree.distance(hand, chain[1]) else chain
    )
