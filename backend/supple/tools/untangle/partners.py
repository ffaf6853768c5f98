"""Partners join a collision model as further pieces, which the world carries."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from ...core.arrays import Ints
from ...core.progress import Job, span
from ...geometry.crossings import BoxTree
from ...rig.character import Character
from ...rig.deformer import SkinnedPoints
from .folds import Folds, SkeletonWays
from .model import CollisionModel, prepare_collisions

_ASIDE = np.array([4.0, 0.0, 0.0])  # from one body to the next at rest, so that they never pass for layers


def with_partners(body: CollisionModel, partners: Sequence[Character]) -> Job[CollisionModel]:
    """They collide with the body at any depth, and not with themselves or each other."""
    if not partners:
        return body
    models = [body]
    for number, partner in enumerate(partners):
        preparing = prepare_collisions(partner, kept_as=f"collisions of partner {number}")
        models.append((yield from span(preparing, number / len(partners), (number + 1) / len(partners))))
    shifts = np.arange(len(models))[:, None] * _ASIDE
    vertices, heads, sites = (
        np.concatenate([each + shift for each, shift in zip(points, shifts, strict=True)])
        for points in zip(*((model.vertices, model.heads, model.folds.sites) for model in models), strict=True)
    )
    vertex_counts, site_counts, sample_counts, piece_counts, bone_counts = np.transpose(
        [(len(m.vertices), len(m.sites), len(m.sample_sites), len(m.pieces), len(m.heads)) for m in models]
    )
    triangles = _renumbered([model.triangles for model in models], vertex_counts)
    triangle_sites = _renumbered([model.triangle_sites for model in models], site_counts)
    site_pieces = _renumbered([model.site_pieces for model in models], piece_counts)

    world, own = body.segments.world, len(body.sites)
    pieces = body.pieces + [
        replace(piece, segment=world, is_held=False, partner=model.character.name)
        for model in models[1:]
        for piece in model.pieces
    ]
    shares = np.pad(body.shares, ((0, len(vertices) - len(body.vertices)), (0, 0)))
    shares[len(body.vertices) :, world] = 1.0
    is_own, more = np.arange(len(sites)) < own, (0, len(sites) - own)
    folds = Folds(
        SkeletonWays(_renumbered([model.segments.bone_parents for model in models], bone_counts), heads),
        body.folds.far,
        sites,
        np.pad(body.site_segments, more, constant_values=world),
        np.pad(body.folds.by_skin, more, constant_values=np.inf),
        np.pad(body.folds.may_collide, more),
    ).without(is_own[:, None] & ~is_own)
    weights = sparse.csr_array(sparse.block_diag([model.skin.weights for model in models]))
    dual = np.concatenate([model.skin.dual_quaternion for model in models])
    is_theirs = np.arange(len(pieces)) >= len(body.pieces)
    return replace(
        body,
        pieces=pieces,
        passing=linalg.block_diag(*(model.passing for model in models)) | is_theirs[:, None] & is_theirs,
        skin=SkinnedPoints(vertices, weights, dual, np.zeros((0, *vertices.shape))),
        heads=heads,
        shares=shares,
        triangles=triangles,
        triangle_sites=triangle_sites,
        sampling=sparse.csr_array(sparse.block_diag([model.sampling for model in models])),
        sample_sites=_renumbered([model.sample_sites for model in models], site_counts),
        sites=_renumbered([model.sites for model in models], sample_counts),
        site_pieces=site_pieces,
        folds=folds,
        hulls=_renumbered([model.hulls for model in models], site_counts),
        tree=BoxTree(vertices, triangles, site_pieces[triangle_sites], triangle_sites, folds.may_collide),
        partners=tuple(
            model.to_body + np.outer([*shift, 0.0], np.eye(4)[3])
            for model, shift in zip(models[1:], shifts[1:], strict=True)
        ),
    )


def _renumbered(indices: list[Ints], counts: Ints) -> Ints:
    """Indices into tables of these lengths, as ones into all of them joined. -1 stays."""
    starts = np.cumsum(counts) - counts
    return np.concatenate([np.where(each < 0, each, each + start) for each, start in zip(indices, starts, strict=True)])
