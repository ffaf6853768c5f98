"""The mesh of cubes on which both a character's flesh and a soft body are solved."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..core.arrays import Floats, Ints
from ..core.linalg.sparse import normalise_rows, table_to_matrix
from .grid import Grid, corner_weights


@dataclass(frozen=True, eq=False)
class HexMesh:
    """E elements on N nodes. What only touches may share a cell of the grid, but shares no node."""

    grid: Grid  # whose cells are the elements' size
    elements: Ints  # (E, 8) nodes, in the order of CORNERS
    node_positions: Ints  # (N, 3) on the grid; nodes on two sides of a gap may coincide
    fill: Floats  # (E,) share of each element that is material

    @property
    def spacing(self) -> float:
        return self.grid.spacing

    @cached_property
    def nodes(self) -> Floats:
        """(N, 3) in the space that the grid stands in."""
        return self.grid.origin + self.node_positions * self.spacing

    @cached_property
    def centres(self) -> Floats:
        return self.nodes[self.elements[:, 0]] + self.spacing / 2

    @cached_property
    def node_fill(self) -> Floats:
        """(N,) the material that each node carries, in elements."""
        return np.bincount(self.elements.ravel(), np.repeat(self.fill / 8, 8))

    @cached_property
    def to_elements(self) -> sparse.csr_array:
        """(E, N): the value at each element's centre."""
        return table_to_matrix(self.elements, 1 / 8, len(self.node_positions))

    @cached_property
    def to_nodes(self) -> sparse.csr_array:
        """(N, E): the mean of the elements round each node."""
        return normalise_rows(self.to_elements.T @ sparse.diags_array(self.fill))

    def to_places(self, owners: Ints, within: Floats) -> sparse.csr_array:
        """(P, N): trilinear interpolation at (P, 3) places, from 0 to 1, within (P,) elements."""
        return table_to_matrix(self.elements[owners], corner_weights(within), len(self.node_positions))
