"""A character made ready to jiggle: its flesh reduced to a few hundred modes, which serve every clip and slider."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ...core.arrays import Floats
from ...core.errors import SuppleError
from ...core.linalg.layered import factorise, thinnest_layers
from ...core.linalg.tensors import SparseMatrix, to_tensor
from ...core.progress import Job, Progress, span
from ...flesh.softness import automatic_softness, painted_over
from ...geometry.volume import build_volume
from ...physics.modal import ModalBody
from ...physics.responses import response_modes
from ...rig.character import Character
from ...rig.flesh_tree import find_flesh_tree
from .flesh import MATERIAL, Flesh, model_flesh
from .learned import learn_fields
from .tuning import CLUSTER_WIDTH, RESPONSES


@dataclass(frozen=True, eq=False)
class FleshModel:
    flesh: Flesh
    modal: ModalBody
    shapes: Tensor  # (n, 3, R) the modes at the free nodes
    loads: Tensor  # (12 b, R) modal force per acceleration of the bones


def prepare_flesh(
    character: Character, painted_softness: Floats | None, device: torch.device, basis: str = "RESPONSES"
) -> Job[FleshModel]:
    def prepare() -> Job[FleshModel]:
        character.check_skin()
        modelled, learned = (0.3, 0.3) if basis == "RESPONSES" else (0.05, 0.85)
        flesh, fields = (yield from span(_model(character, painted_softness), 0.0, modelled)), None
        if basis != "RESPONSES":
            motions = (yield from span(learn_fields(character, flesh, device), modelled, learned)).motions
            fields = torch.kron(motions, torch.eye(3, device=device))
        return (yield from span(_reduce(flesh, () if basis == "NEURAL" else RESPONSES, fields, device), learned, 1.0))

    return character.derived("flesh", prepare, painted_softness, device, basis)


def _model(character: Character, painted: Floats | None) -> Job[Flesh]:
    tree = find_flesh_tree(character)
    volume = yield from span(build_volume(character, tree), 0.0, 0.6)
    yield Progress(0.6, "Finding the soft flesh")
    softness = painted_over(automatic_softness(character, tree, volume), painted)
    yield Progress(0.8, "Finding the soft flesh")
    flesh = model_flesh(character, tree, volume, softness)
    if flesh is None or not flesh.to_vertices.nnz:
        raise SuppleError(f"No part of {character.name!r} is soft: paint some weight into its softness group")
    return flesh


def _reduce(flesh: Flesh, counts: tuple[int, ...], fields: Tensor | None, device: torch.device) -> Job[FleshModel]:
    def dense(matrix: sparse.csr_array) -> Tensor:
        return to_tensor(matrix.astype(np.float32).toarray(), device)

    layers = np.repeat(thinnest_layers(flesh.volume.node_positions[flesh.free_nodes]), 3)
    solver = yield from span(factorise(flesh.stiffness, layers, device), 0.0, 0.3)
    stiffness, masses = SparseMatrix(flesh.stiffness, device), to_tensor(flesh.masses, device)
    search = response_modes(
        solver, stiffness, masses, dense(flesh.typical_loads), dense(flesh.constraints), counts, fields
    )
    modes = yield from span(search, 0.3, 1.0)
    gradients, moduli = flesh.clusters(CLUSTER_WIDTH)
    modal = ModalBody(
        modes.stiffnesses, SparseMatrix(gradients, device) @ modes.shapes, to_tensor(moduli, device), MATERIAL
    )
    loads = SparseMatrix(-flesh.loads.T, device) @ modes.shapes
    return FleshModel(flesh, modal, modes.shapes.unflatten(0, (-1, 3)), loads)
