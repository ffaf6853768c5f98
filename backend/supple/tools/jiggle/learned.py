"""The skinning network's rig-complementary fields, as a basis for the flesh."""

import numpy as np
import torch
from scipy import sparse

from ...core.progress import Job, Progress
from ...geometry.shape import Shape
from ...geometry.voxels import voxelise
from ...learned.skinning.complementary import ComplementaryFields, RiggedFlesh, tune_to_rig
from ...learned.skinning.prediction import Prediction
from ...learned.skinning.settings import MOST_HANDLES
from ...learned.skinning.trained import trained_network
from ...rig.character import Character
from .flesh import Flesh


def learn_fields(
    character: Character, flesh: Flesh, device: torch.device, **options: float
) -> Job[ComplementaryFields]:
    yield Progress(0.0, "Tuning the network to the rig")
    voxels = voxelise(Shape(character.name, character.vertices, character.triangles)).bridged()
    prediction = Prediction(trained_network(device), voxels, MOST_HANDLES)
    grid, masses = flesh.volume.grid, flesh.masses[::3]
    along_x = np.flatnonzero(np.arange(flesh.loads.shape[1]) % 12 < 4)
    rigged = RiggedFlesh(
        points=grid.origin + grid.spacing * flesh.volume.node_positions[flesh.free_nodes],
        masses=masses,
        leak=flesh.leak,
        freedom=np.sqrt(flesh.softness),
        stiffness=sum(flesh.stiffness[axis::3, axis::3] for axis in range(3)) / 3,
        bone_weights=flesh.carrier_weights,
        jacobian=sparse.diags_array(1 / masses) @ flesh.loads[::3][:, along_x],
    )
    return (yield from tune_to_rig(prediction, rigged, device, **options))
