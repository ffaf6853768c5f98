"""Swaying a clip: all at once, or frame by frame as it plays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...chains.chain import Chain
from ...chains.finding import find_chains
from ...core.arrays import Ints
from ...core.progress import Job, Progress, span
from ...rig.character import Character
from ...rig.clip import Clip
from .overlaps import find_overlaps
from .playing import SwayFollower, SwayPlayer
from .preparing import SwayRig, SwayWorld, prepare
from .reel import find_cycle
from .settings import SwaySettings

__all__ = ["SwayFollower", "SwayPlayer", "SwayResult", "SwayWorld", "play_sway", "sway_motion"]


@dataclass(frozen=True, eq=False)
class SwayResult:
    clip: Clip
    bones: Ints  # those that were turned about their heads; whatever hangs from them follows
    figures: dict[str, float]  # chains, bones, largest_swing_deg; with collision, deepest_cm and colliding_share
    notes: list[str]
    is_loop: bool


def play_sway(
    character: Character,
    clip: Clip,
    chains: Sequence[Chain],
    settings: SwaySettings | None = None,
    world: SwayWorld | None = None,
) -> Job[SwayPlayer]:
    settings, world, skeleton = settings or SwaySettings(), world or SwayWorld(), character.skeleton
    rig = yield from prepare(character, clip, chains, settings, world)
    is_skinned = (character.weights.sum(axis=0) > 0) | (not character.has_skin)
    body = skeleton.order[is_skinned[skeleton.order]]
    cycle = find_cycle(character, clip, body, is_loop=settings.loop or clip.is_loop)
    return SwayPlayer(rig, clip, cycle, world.fields)


def sway_motion(
    character: Character,
    clip: Clip,
    chains: Sequence[Chain] | None = None,
    settings: SwaySettings | None = None,
    world: SwayWorld | None = None,
) -> Job[SwayResult]:
    """Swing a character's hair, tail, ears and skirt on top of a clip. Without `chains`, those that are found."""
    clip.check_moves(character.name, character.skeleton)
    chains = find_chains(character, [clip]) if chains is None else chains
    player = yield from span(play_sway(character, clip, chains, settings, world), 0.0, 0.1)
    count, frames = len(clip.transforms), []
    for frame in range(count):
        if not frame % 20:
            yield Progress(0.1 + 0.85 * frame / count, "Swaying")
        frames.append(player.turns(frame))
    turns = np.array(frames)
    swayed = replace(clip, transforms=player.rig.swayed(clip.transforms, turns))
    swings = np.degrees(np.arccos(((np.trace(turns, axis1=-1, axis2=-2) - 1) / 2).clip(-1.0, 1.0)))
    figures = {"chains": len(chains), "bones": len(player.bones), "largest_swing_deg": float(swings.max(initial=0.0))}
    notes = _stillness_notes(player.rig, chains)
    if overlaps := (yield from span(find_overlaps(player.rig, swayed), 0.95, 1.0)):
        figures |= overlaps.figures()
        notes += overlaps.notes(character.skeleton.names, only_springs=all(chain.spring for chain in chains))
    return SwayResult(swayed, player.bones, figures, notes, player.is_loop)


def _stillness_notes(rig: SwayRig, chains: Sequence[Chain]) -> list[str]:
    turned = {rig.character.skeleton.names[bone] for bone in rig.bones}
    still = [chain.bones[0] for chain in chains if turned.isdisjoint(chain.bones)]
    return [f"Chains without length or skin stay as they are: {', '.join(map(repr, still))}"] if still else []
