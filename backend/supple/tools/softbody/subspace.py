"""The few ways in which a body can move.

A point X goes to the sum over handles of w(X) Z (X, 1), with 12 numbers in each Z. The 4m functions w (X, 1) are mixed
so as to be orthonormal under the mass, which leaves their span as it is and makes the mass matrix a number.

Pins make it the boundary-compatible map: every function is multiplied by a mask that vanishes on the pins, and four
more functions, whose coordinates are the pins' own transform, carry the rest.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree

from ...core.arrays import Bools, Floats
from ...core.errors import SuppleError
from ...core.progress import Job
from ...geometry.solid import Solid
from ...geometry.surface import scatter_points
from ...learned.skinning.handles import nodal_weights
from ...physics.hexahedra import laplacian_matrix
from .inputs import SoftBody
from .tuning import MOST_STIFFENING, PIN_REACH


@dataclass(frozen=True, eq=False)
class Subspace:
    """Coordinates are (K, 3), and the nodes lie at `functions @ coordinates`."""

    solid: Solid
    stiffness: Floats  # (E,) fill times paint
    functions: Floats  # (N, K); of a body without pins, the first is the constant 1
    free: int  # all of the K, or all but the last four
    affine: Floats  # (K, 4): the coordinates of a 3 x 4 transform A of the rest shape are `affine @ A.T`

    @property
    def is_pinned(self) -> bool:
        return self.free < len(self.affine)


def build_subspace(body: SoftBody, solid: Solid, device: torch.device) -> Job[Subspace]:
    stiffness = solid.fill
    if body.stiffening is not None:
        sample = slice(None, None, len(body.stiffening) // 100_000 + 1)
        nearest = KDTree(body.shape.points[sample]).query(solid.centres, 4, eps=1.0)[1]
        paint = body.stiffening[sample].clip(0.0, 1.0).take(nearest, mode="clip")
        stiffness = stiffness * MOST_STIFFENING ** paint.mean(1)
    weights = np.ones((len(solid.nodes), 1))
    if body.settings.preset != "RIGID":
        weights = yield from nodal_weights(solid, stiffness, body.settings, device)

    masses = solid.node_fill / solid.node_fill.sum()
    centre, size = masses @ solid.nodes, float(np.ptp(solid.nodes, axis=0).max())
    places = np.column_stack([np.ones(len(masses)), (solid.nodes - centre) / size])
    mask = np.ones(len(masses)) if body.pinned is None else _pin_mask(solid, _pinned_nodes(body, solid), size)
    products = (mask[:, None, None] * weights[:, :, None] * places[:, None]).reshape(len(masses), -1)
    # The constant handle comes first and whole, so that every affine motion is exact.
    upper = np.linalg.cholesky(products[:, :4].T * masses @ products[:, :4]).T
    whole = products[:, :4] @ np.linalg.inv(upper)
    rest = products[:, 4:] - whole @ (whole.T * masses @ products[:, 4:])
    variances, mixes = np.linalg.eigh(rest.T * masses @ rest)
    kept = variances > 1e-7 * variances.max(initial=0.0)
    functions = np.hstack([whole, rest @ (mixes[:, kept] / np.sqrt(variances[kept]))])

    homogeneous = np.column_stack([solid.nodes, np.ones(len(masses))])
    affine = functions.T * masses @ homogeneous
    if body.pinned is None:
        return Subspace(solid, stiffness, functions, len(affine), affine)
    # What the free functions leave of an affine motion equals it on the pins, and shares no inertia with them.
    to_places = np.vstack([[*centre, 1.0], size * np.eye(3, 4)])
    carried = places - functions @ (functions.T * masses @ places)
    return Subspace(solid, stiffness, np.hstack([functions, carried]), len(affine), np.vstack([affine, to_places]))


def _pinned_nodes(body: SoftBody, solid: Solid) -> Bools:
    """Every node that moves a pinned point, or a face between pinned points."""
    shape, pinned = body.shape, np.asarray(body.pinned)
    faces = shape.triangles[pinned[shape.triangles].all(1)]
    on_faces = [points for points, _ in scatter_points(shape.points, faces, 0.5 * solid.spacing)]
    is_held = np.zeros(len(solid.nodes), bool)
    is_held[solid.elements[solid.locate(np.concatenate([shape.points[pinned], *on_faces]))[0]]] = True
    if pinned.all() or (~is_held).sum() < 30:
        raise SuppleError(f"All of {shape.name!r} is pinned, so nothing can move: take some vertices out of the group")
    return is_held


def _pin_mask(solid: Solid, is_held: Bools, size: float) -> Floats:
    """(N,) 0 on the pins, and rising smoothly towards 1 along the body, not across its gaps."""
    pull = solid.node_fill[~is_held] * (solid.spacing / (PIN_REACH * size)) ** 2
    laplacian = laplacian_matrix(solid.elements, solid.fill, len(is_held))[~is_held][:, ~is_held]
    mask = np.zeros(len(is_held))
    mask[~is_held] = spsolve(sparse.csc_array(laplacian + sparse.diags_array(pull)), pull, "MMD_AT_PLUS_A")
    return mask / mask.max()
