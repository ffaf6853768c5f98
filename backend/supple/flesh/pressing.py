"""One frame of dents: the least bending of the membrane that parts every pair of skins, as far as they give."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from ..core.arrays import Bools, Floats, Ints, Table, smoothstep, unit
from ..geometry.obstacles import Obstacle
from ..geometry.self_contact import ContactProbes, SelfContacts
from ..rig.rotations import turn_vectors
from .membrane import Membrane
from .probes import Skin
from .tuning import CONTACT_GAP, CONTACT_REACH, FOLD_GIVE, FOLD_REACH, OVERPRESS, WORN_REACH, WORN_WEIGHT

_SLACK = 0.02  # of its two sides' compliance, by which a contact yields: one that cannot be met must not tear the skin
_HARD = 1e-4  # compliance that even bone is given, so that the solve is well posed
_NORMAL_SMOOTHING = 3.0  # weight of the mean normal round a probe, beside its own
_LOOKAHEAD = 0.008  # of the body's size: skins that are further apart are not closed by one solve
_SETTLED, _MOST_SOLVES = 0.003, 3  # likewise: a solve that moves the skin less needs no fresh contacts
_MOST_PIVOTS = 12


@dataclass(frozen=True)
class PosedSkin:
    """The probes of the character and then of its partners, in the world but at the scale of rest space."""

    points: Floats  # (P + Q, 3)
    normals: Floats  # (P + Q, 3) as long as the skin is stretched in area
    jacobians: Floats  # (P, 3, 3): offset per rest-space offset
    frame: int
    scale: float  # of the world


@dataclass(frozen=True)
class _Demands(Table):
    """c sums of the probes' offsets, each along a direction, and the least that they must come to."""

    probes: Ints  # (c,) the one that asks
    directions: Floats  # (c, 3)
    depths: Floats  # (c,)
    trust: Floats  # (c,)


class Press:
    def __init__(
        self, membrane: Membrane, size: float, give: float, partners: Sequence[Skin], obstacles: Sequence[Obstacle]
    ) -> None:
        self._membrane, self._size, self._give, self._obstacles = membrane, size, give, obstacles
        skins = [membrane.skin, *partners]
        self._count = len(membrane.skin.areas)
        # Far apart at rest, so that two bodies never pass for a fold.
        rest = [each.probes.points + 1e3 * size * number for number, each in enumerate(skins)]
        self._probes = ContactProbes(
            np.concatenate(rest),
            np.concatenate([each.probes.normals for each in skins]),
            np.concatenate([each.probes.thickness for each in skins]),
            max(each.probes.spacing for each in skins),
        )
        self._gives, self._radii, self._compliances = (
            np.concatenate([getattr(each, name) for each in skins]) for name in ("give", "radii", "compliances")
        )
        self._may_fold = np.pad(membrane.skin.may_fold, (0, len(self._gives) - self._count)).astype(float)
        self._is_own = np.arange(len(self._gives)) < self._count
        self._yielding = self._is_own & (self._radii > 0)
        deepest = np.maximum(OVERPRESS * self._gives, FOLD_GIVE * self._radii * self._may_fold)[membrane.nodes, None]
        self._deepest = give * deepest + CONTACT_GAP * size  # whatever contacts that contradict each other ask
        self._at_rest = np.zeros(len(self._gives))  # what a probe lacks of its gap there, it may always lack
        contacts = self._contacts(self._probes.points, self._probes.normals)
        self._at_rest[contacts.probes] = np.maximum(CONTACT_GAP * size - contacts.gaps(self._probes.points), 0.0)
        self._forces = np.zeros(2 * len(self._gives))  # of the latest solve: against skin, then against the set

    def press(self, skin: PosedSkin, free: Floats, guess: Floats) -> tuple[Floats, Floats]:
        """(N, 3) each: the nodes' dent, near the `free` one that they would have without contact, and its bulge."""
        membrane, dent, own = self._membrane, guess, skin.normals[: self._count]
        slopes = membrane.to_probes.T @ (membrane.skin.areas[:, None] * np.einsum("ni,nij->nj", own, skin.jacobians))
        # In a crushed crease they point every way, and would make the dent chatter.
        normals = skin.normals.copy()
        normals[: self._count] += _NORMAL_SMOOTHING * (membrane.to_probes @ (membrane.from_probes @ own))
        normals = unit(normals)
        against_set = self._set_demands(skin, normals)
        for _ in range(_MOST_SOLVES):
            points, bulge = skin.points.copy(), membrane.bulge(dent, slopes)
            points[: self._count] += turn_vectors(skin.jacobians, membrane.to_probes @ (dent + bulge))
            contacts = self._contacts(points, normals)
            demands = _Demands.joined([self._skin_demands(contacts, skin.points), against_set])
            sums = sparse.vstack([contacts.differences[:, : self._count], self._unit_rows(against_set)], "csr")
            dent, before = free + self._push(demands, sums, skin.jacobians, free + bulge), dent
            dent *= self._deepest / np.maximum(np.linalg.norm(dent, axis=1, keepdims=True), self._deepest)
            if np.abs(dent - before).max() < _SETTLED * self._size:
                break
        return dent, bulge

    def _contacts(self, points: Floats, normals: Floats) -> SelfContacts:
        depth, gap = CONTACT_REACH * self._size, _LOOKAHEAD * self._size
        return self._probes.contacts(points, normals, depth, gap, self._may_meet)

    def _may_meet(self, first: Ints, second: Ints) -> Bools:
        """A belt, a pad or a strap is worn on what is under it, and does not press that."""
        skin, may_meet = self._membrane.skin, self._yielding[first] | self._yielding[second]
        own = np.flatnonzero(may_meet & (np.maximum(first, second) < self._count))
        own = own[skin.shells[first[own]] != skin.shells[second[own]]]
        first, second = first[own], second[own]
        apart = np.linalg.norm(skin.probes.points[first] - skin.probes.points[second], axis=1)
        shared = np.minimum(skin.weights[first], skin.weights[second]).sum(1)
        may_meet[own] = (apart > WORN_REACH * self._size) & (shared < WORN_WEIGHT)
        kept: Bools = may_meet
        return kept

    def _skin_demands(self, contacts: SelfContacts, points: Floats) -> _Demands:
        """Of the skin as the rig leaves it. A partner's flesh takes its own share."""
        probes, others = contacts.probes, contacts.others

        def both(values: Floats) -> Floats:
            sums: Floats = values[probes] + others @ values
            return sums

        apart = np.linalg.norm(contacts.differences @ self._probes.points, axis=1)
        gaps = np.minimum(CONTACT_GAP * self._size, 0.2 * apart) - self._at_rest[probes]
        in_fold = (1 - smoothstep(*FOLD_REACH, apart / self._size)) * np.maximum(both(self._may_fold) - 1, 0)
        most = self._give * np.maximum(OVERPRESS * both(self._gives), FOLD_GIVE * in_fold * both(self._radii))
        share = both(self._compliances * self._is_own) / (both(self._compliances) + 1e-30)
        return _Demands(
            probes, contacts.normals, share * np.minimum(gaps - contacts.gaps(points), most), contacts.trust
        )

    def _set_demands(self, skin: PosedSkin, normals: Floats) -> _Demands:
        soft = np.flatnonzero(self._yielding)
        parts = [_Demands(soft[:0], np.zeros((0, 3)), np.zeros(0), np.zeros(0))]
        points, normals, depths = skin.points[soft], normals[soft], 0.45 * self._probes.thickness[soft]
        for obstacle in self._obstacles:
            reach = max(depths.max(), _LOOKAHEAD * self._size) * skin.scale
            facing = obstacle.facing(points * skin.scale, normals, depths * skin.scale, (skin.frame,) * 2, reach)
            probes, gaps = soft[facing.which], facing.gaps / skin.scale
            # What faces away from a surface is behind other skin, or already through it.
            trust = smoothstep(0.0, 0.4, -(facing.normals * normals[facing.which]).sum(1))
            most = self._give * OVERPRESS * self._gives[probes]
            demands = _Demands(probes + len(self._gives), facing.normals, np.minimum(-gaps, most), trust)
            parts.append(demands.take((trust > 0) & (gaps < _LOOKAHEAD * self._size)))
        return _Demands.joined(parts)

    def _unit_rows(self, demands: _Demands) -> sparse.csr_array:
        entries = np.ones(len(demands)), demands.probes - len(self._gives), np.arange(len(demands) + 1)
        return sparse.csr_array(entries, (len(demands), self._count))

    def _push(self, demands: _Demands, sums: sparse.csr_array, jacobians: Floats, free: Floats) -> Floats:
        """(N, 3) what the contact forces add to the free offsets."""
        membrane, entries = self._membrane, sums.tocoo()
        slopes = entries.data[:, None] * np.einsum(
            "ei,eij->ej", demands.directions[entries.row], jacobians[entries.col]
        )
        rows = [
            sparse.csr_array((each, sums.indices, sums.indptr), sums.shape) @ membrane.to_probes for each in slopes.T
        ]
        needs = demands.depths - sum(row @ each for row, each in zip(rows, free.T, strict=True))
        was_active, self._forces[:] = self._forces[demands.probes] > 0, 0.0
        if not (needs > 0).any():
            return np.zeros_like(free)
        nodes = np.unique(np.concatenate([row.indices for row in rows]))
        rows = [row[:, nodes].astype(np.float32) for row in rows]
        compliance = membrane.compliance[nodes]
        among = compliance.take(nodes, 1)
        matrix = sum(row @ np.ascontiguousarray((row @ among).T) for row in rows).astype(np.float64)
        slacks = _SLACK * (abs(sums) @ self._compliances[: self._count] / self._size + _HARD)
        matrix[np.diag_indices(len(needs))] += slacks / np.maximum(demands.trust, 1e-6) ** 2
        forces = solve_complementarity(matrix, needs, was_active if was_active.any() else needs > 0)
        self._forces[demands.probes] = forces
        pushed: Floats = (np.stack([forces @ row for row in rows]).astype(np.float32) @ compliance).T
        return pushed


def solve_complementarity(matrix: Floats, needs: Floats, active: Floats) -> Floats:
    """Forces that are nowhere negative, with `matrix @ forces` at least the needs, and equal where they push.

    By block pivoting, from a guess at which are active.
    """
    for _ in range(_MOST_PIVOTS):
        forces, which = np.zeros(len(needs)), np.flatnonzero(active)
        if len(which):
            factor = linalg.cho_factor(matrix[which][:, which], overwrite_a=True, check_finite=False)
            forces[which] = linalg.cho_solve(factor, needs[which], check_finite=False)
        active, before = np.where(active, forces > 0, matrix @ forces < needs), active
        if (active == before).all():
            break
    return np.maximum(forces, 0.0)
