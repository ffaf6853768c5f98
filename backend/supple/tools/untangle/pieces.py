"""What collides as one, and is named as one in a report: the skin of a segment, a prop, or a part of a partner."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Bools, Ints
from ...rig.character import Character
from ...rig.clip import TOUCHED_PARTS
from .segments import Segments


@dataclass(frozen=True)
class Piece:
    segment: int  # that carries it
    bone: str  # the first of that segment, or of the partner's
    part: str = ""  # of the body, as a contact names it; empty for a prop
    name: str = ""  # of a prop
    is_held: bool = False  # a prop in a hand; others are worn
    partner: str = ""  # whose it is, if not the character's own


def find_pieces(character: Character, segments: Segments, carriers: Ints) -> tuple[list[Piece], Ints]:
    """The segments' skins, then the props; and (V,) the piece of each vertex of a prop, or -1.

    `carriers` is (V,): the segment of each vertex.
    """
    parts = {segment: part for part, segment in segments.of_parts.items() if part in TOUCHED_PARTS}
    parts |= dict.fromkeys(np.flatnonzero(segments.is_trunk).tolist(), "trunk")
    pieces = [Piece(segment, name, parts.get(segment, "")) for segment, name in enumerate(segments.tree.names)]
    of_vertices, is_prop = np.full(len(carriers), -1), character.is_prop
    meshes = np.zeros_like(carriers) if character.meshes is None else character.meshes
    for mesh, segment in np.unique(np.column_stack([meshes, carriers])[is_prop], axis=0).tolist():
        of_vertices[is_prop & (meshes == mesh) & (carriers == segment)] = len(pieces)
        name = character.mesh_names[mesh] if character.mesh_names else "a prop"
        pieces.append(Piece(segment, pieces[segment].bone, name=name, is_held=segments.kinds[segment] == "hand"))
    return pieces, of_vertices


def passing_pieces(segments: Segments, pieces: list[Piece], crossing_at_rest: Ints) -> Bools:
    """(P, P) a prop, and what it was made to overlap: of the (n, 2) pairs, other props and the limb that carries it."""
    is_prop = np.arange(len(pieces)) >= segments.world
    limbs = segments.limbs[[piece.segment for piece in pieces]]
    crosses = np.zeros((len(pieces), len(pieces)), bool)
    crosses[*crossing_at_rest.T] = True
    passes = (crosses | crosses.T) & is_prop[:, None] & (is_prop | (limbs[:, None] == limbs))
    either: Bools = passes | passes.T
    return either
