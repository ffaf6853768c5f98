"""Making baked morph targets small: as few as the takes need, on only the vertices that they visibly move."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from ...baking.counterweights import Counterweighted
from ...core.arrays import Bools, Floats
from ...core.progress import Job, Progress
from .budget import Budget
from .model import Model, Take, Target

Family: TypeAlias = tuple[list[Target], Floats]  # and their (F, K) values, through all the takes

_EXACT_FRAMES = 600  # beyond these, a bound stands in for playing every frame
_HALVINGS = 5  # of the search for how many of its targets a vertex can lose
_CHUNK = 4096  # vertices
_ROUNDING = 1e-3  # by which a value may lie outside 0 to 1
_WORTHWHILE = 0.9  # of their size: new targets must be smaller than this to replace those that the user knows


def thin_targets(
    model: Model, takes: list[Take], budget: Budget, *, keeps_targets: bool
) -> Job[tuple[Model, list[Take]]]:
    """With `keeps_targets`, they stay fit for the takes of other files."""
    parts, played = [], []
    lengths = np.array([len(take.times) for take in takes], int)
    for index, part in enumerate(model.parts):
        yield Progress(index / len(model.parts), "Thinning the morph targets")
        values = np.concatenate([np.zeros((0, len(part.targets))), *(take.values[index] for take in takes)])
        families = np.array([target.family for target in part.targets], str)
        own = [target for target in part.targets if not target.family], values[:, families == ""]
        baked = [
            ([target for target in part.targets if target.family == family], values[:, families == family])
            for family in dict.fromkeys(families[families != ""])
        ]
        groups = [own, *_thin_families(baked, budget, keeps_targets)]
        parts.append(replace(part, targets=[target for targets, _ in groups for target in targets]))
        played.append(np.split(np.hstack([values for _, values in groups]), lengths.cumsum()[:-1]))
    takes = [replace(take, values=[each[number] for each in played]) for number, take in enumerate(takes)]
    return replace(model, parts=parts), takes


def needs_unclamped_values(model: Model, takes: list[Take]) -> bool:
    """Whether a baked target goes outside 0 to 1."""
    is_baked = [np.array([bool(target.family) for target in part.targets], bool) for part in model.parts]
    return any(_is_clamped(take.values[part][:, own]) for take in takes for part, own in enumerate(is_baked))


def _is_clamped(values: Floats) -> bool:
    return bool((np.abs(values - 0.5) > 0.5 + _ROUNDING).any())


def _thin_families(families: list[Family], budget: Budget, keeps_targets: bool) -> list[Family]:
    if not families:
        return []
    chosen, may_mix = families, budget.tolerance and len(families[0][1]) and not keeps_targets
    if may_mix:
        chosen = [_smaller([family], _principal([family]), budget.offsets)[0] for family in families]
        chosen = _smaller(chosen, _principal(families), budget.offsets) if families[1:] else chosen
    offsets = np.stack([target.offsets for targets, _ in chosen for target in targets])
    values = None if keeps_targets else np.hstack([values for _, values in chosen])
    masks, thinned = iter(_needed(offsets, values, budget.offsets)), []
    for targets, values in chosen:
        cut = [replace(target, offsets=target.offsets * next(masks)[:, None]) for target in targets]
        family = [each for each in cut if each.offsets.any()], values[:, [each.offsets.any() for each in cut]]
        is_new = all(targets is not own for own, _ in families)
        is_lifted = family[0] and may_mix and (is_new or _is_clamped(family[1]))
        thinned.append(_from_zero_to_one(*family) if is_lifted else family)
    return thinned


def _principal(families: list[Family]) -> Family:
    """The same motion from its principal components, most of which hardly move most vertices."""
    targets, values = [target for own, _ in families for target in own], np.hstack([own for _, own in families])
    offsets, family = np.stack([target.offsets.ravel() for target in targets]), targets[0].family
    left, scales, right = np.linalg.svd(values, full_matrices=False)
    mixed = scales[:, None] * right
    turn = np.linalg.eigh(mixed @ (offsets @ offsets.T) @ mixed.T)[1][:, ::-1]
    shapes = ((turn.T @ mixed).astype(np.float32) @ offsets).reshape(len(turn), -1, 3)
    return _numbered(family, shapes), left @ turn


def _smaller(families: list[Family], other: Family, allowed: float) -> list[Family]:
    def size(targets: list[Target], values: Floats) -> int:
        effects = np.linalg.norm([target.offsets for target in targets], axis=-1) * np.abs(values).max(0)[:, None]
        return int((np.sort(effects, 0).cumsum(0) > allowed).sum()) * (1 + targets[0].bends_normals)

    return [other] if size(*other) < _WORTHWHILE * sum(size(*family) for family in families) else families


def _from_zero_to_one(targets: list[Target], values: Floats) -> Family:
    """For many importers clamp values."""
    peaks = np.abs(values).max(0)
    offsets = np.stack([peak * target.offsets for peak, target in zip(peaks.tolist(), targets, strict=True)])
    lifted = Counterweighted.of(offsets[:0], offsets)
    return _numbered(targets[0].family, lifted.offsets), lifted.values(values / peaks)


def _numbered(family: str, offsets: Floats) -> list[Target]:
    """Normals do not add up as offsets do, so these have none."""
    names = (f"{family}.{number + 1:03}" for number in range(len(offsets)))
    return [Target(*each, family=family, bends_normals=False) for each in zip(names, offsets, strict=True)]


def _needed(offsets: Floats, values: Floats | None, allowed: float) -> Bools:
    """(K, V). Each vertex loses its weakest targets, as many as it can. Without values, any up to 1 may come."""
    peaks = 1.0 if values is None else np.abs(values).max(0, initial=0.0)[:, None]
    effects = np.linalg.norm(offsets, axis=-1) * peaks
    ranks, safe = effects.argsort(0).argsort(0), (np.sort(effects, 0).cumsum(0) <= allowed).sum(0)
    if values is not None and 0 < len(values) <= _EXACT_FRAMES:
        most, values = (effects <= allowed).sum(0), values.astype(np.float32)
        for _ in range(_HALVINGS):
            unsure = np.flatnonzero(most > safe)
            for rows in np.array_split(unsure, len(unsure) // _CHUNK + 1):
                tried = (safe[rows] + most[rows] + 1) // 2
                lost = np.tensordot(values, offsets[:, rows] * (ranks[:, rows] < tried)[..., None], 1)
                fits = np.square(lost).sum(-1).max(0) <= allowed**2
                safe[rows], most[rows] = np.where(fits, tried, safe[rows]), np.where(fits, most[rows], tried - 1)
    is_needed: Bools = ranks >= safe
    return is_needed
