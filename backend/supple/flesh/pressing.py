"""One frame of dents: the least bending of the membrane that meets what contact demands."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from ..core.arrays import Bools, Floats, smoothstep, unit
from ..rig.rotations import turn_vectors
from .demands import Demands, Surroundings
from .membrane import Membrane
from .tuning import CONTACT_SLACK, MOST_SOLVES, NORMAL_SMOOTHING, SETTLED, UPRIGHT

_HARD = 1e-4  # compliance that even bone is given, so that the solve is well posed
_MOST_PIVOTS = 12


@dataclass(frozen=True)
class PosedSkin:
    """The probes of the character and then of its partners, in the world but at the scale of rest space."""

    points: Floats  # (P + Q, 3)
    normals: Floats  # (P + Q, 3) as long as the skin is stretched in area
    jacobians: Floats  # (P, 3, 3): offset per rest-space offset
    frame: int
    scale: float  # of the world


class Press:
    def __init__(self, membrane: Membrane, surroundings: Surroundings, size: float) -> None:
        self._membrane, self._surroundings, self._size = membrane, surroundings, size
        self._deepest, self._compliances = surroundings.deepest[membrane.nodes, None], membrane.skin.compliances / size
        self._pushing = np.zeros(0, int)  # the names of the contacts that did in the latest solve
        at_rest = membrane.skin.tracked_normals
        surroundings.accept_rest(self._normals(at_rest, np.broadcast_to(np.eye(3), (len(at_rest), 3, 3))))

    def press(self, skin: PosedSkin, free: Floats, guess: Floats) -> tuple[Floats, Floats]:
        """(N, 3) each: the nodes' dent, near the `free` one that they would have without contact, and its bulge."""
        membrane, dent, own = self._membrane, guess, slice(len(skin.jacobians))
        normals = self._normals(skin.normals, skin.jacobians)
        areas = membrane.skin.areas[:, None] * skin.normals[own]
        slopes = membrane.to_probes.T @ np.einsum("ni,nij->nj", areas, skin.jacobians)
        of_obstacles = self._surroundings.of_obstacles(skin.points, normals, skin.frame, skin.scale)
        for _ in range(MOST_SOLVES):
            dented, bulge = skin.points.copy(), membrane.bulge(dent, slopes)
            dented[own] += np.einsum("nij,nj->ni", skin.jacobians, membrane.to_probes @ (dent + bulge))
            demands = Demands.joined([self._surroundings.of_skins(skin.points, dented, normals), *of_obstacles])
            dent, before = free + self._push(demands, skin.jacobians, free + bulge), dent
            # Contacts that contradict each other may ask for anything.
            dent *= self._deepest / np.maximum(np.linalg.norm(dent, axis=1, keepdims=True), self._deepest)
            if np.abs(dent - before).max() < SETTLED * self._size:
                break
        return dent, bulge

    def _normals(self, posed: Floats, jacobians: Floats) -> Floats:
        """(P + Q, 3) to find contacts by. They shrink to nothing where they cannot be trusted."""
        membrane, normals, own = self._membrane, posed.copy(), slice(len(jacobians))
        # In a crushed crease they point every way, and would make the dent chatter.
        normals[own] += NORMAL_SMOOTHING * (membrane.to_probes @ (membrane.from_probes @ normals[own]))
        normals, carried = unit(normals), unit(turn_vectors(jacobians, membrane.skin.probes.normals))
        # The end of a deep fold is inside out. Its contacts would suck the flesh in from all sides.
        normals[own] *= smoothstep(*UPRIGHT, (normals[own] * carried).sum(1))[:, None]
        return normals

    def _push(self, demands: Demands, jacobians: Floats, free: Floats) -> Floats:
        """(N, 3) what the contact forces add to the free offsets."""
        membrane, sums = self._membrane, demands.sums
        directions = np.repeat(demands.directions, np.diff(sums.indptr), axis=0)
        slopes = np.einsum("e,ei,eij->je", sums.data, directions, jacobians[sums.indices])
        rows = [sparse.csr_array((each, sums.indices, sums.indptr), sums.shape) @ membrane.to_probes for each in slopes]
        needs = demands.depths - sum(row @ each for row, each in zip(rows, free.T, strict=True))
        if not (needs > 0).any():
            return np.zeros_like(free)
        nodes = np.flatnonzero(sum(np.bincount(row.indices, minlength=len(free)) for row in rows))
        rows = [row[:, nodes].astype(np.float32) for row in rows]
        compliance = membrane.compliance[nodes]
        among = compliance.take(nodes, 1)
        matrix = np.sum([row @ np.ascontiguousarray((row @ among).T) for row in rows], 0).astype(np.float64)
        slacks = CONTACT_SLACK * (abs(sums) @ self._compliances + _HARD)
        matrix[np.diag_indices(len(needs))] += slacks / np.maximum(demands.trust, 1e-6) ** 2
        pushed = np.isin(demands.names, self._pushing)
        forces = solve_complementarity(matrix, needs, pushed if pushed.any() else needs > 0)
        self._pushing = demands.names[forces > 0]
        offsets: Floats = (np.stack([row.T @ forces for row in rows]).astype(np.float32) @ compliance).T
        return offsets


def solve_complementarity(matrix: Floats, needs: Floats, active: Bools) -> Floats:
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
