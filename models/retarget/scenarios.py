"""Judging a method on whole takes, against the clean rotations on the target with travel scaled by the legs."""

import numpy as np
import torch
from torch import Tensor

from supple.core.arrays import Floats
from supple.core.linalg.tensors import to_array, to_tensor
from supple.learned.fitting.body import POINT_JOINTS, POINTS, place_body
from supple.learned.fitting.network import KinematicNetwork, Observation

from .dataset import Take

LEG_CM = 83.0  # of a person of 175 cm
_CPU = torch.device("cpu")


def reference_joints(take: Take, lengths: Floats) -> Floats:
    """(F, J, 3)."""
    inputs = (to_tensor(values, _CPU)[None] for values in (take.rotations, take.root, lengths))
    return to_array(place_body(*inputs).joints[0])


def noisy_points(take: Take, centimetres: float) -> Floats:
    """(F, P, 3), with white noise of that deviation on each axis."""
    points = reference_joints(take, take.lengths)[:, POINT_JOINTS]
    random = np.random.default_rng(list(take.name.encode()))
    return points + random.normal(0, centimetres / LEG_CM, points.shape)


def network_joints(network: KinematicNetwork, points: Floats, lengths: Floats, causal: bool = True) -> Floats:
    device = network.embed.weight.device
    seen: Tensor = torch.ones(1, len(POINTS), dtype=torch.bool, device=device)
    observed = Observation(to_tensor(points, device)[None], seen, ~seen[:, 0], causal)
    with torch.no_grad():
        return to_array(network(observed, to_tensor(lengths, device)[None]).pose.joints[0])


def joint_error(joints: Floats, reference: Floats) -> float:
    """Centimetres, over the joints that are looked at."""
    return float(np.linalg.norm(joints - reference, axis=-1)[:, POINT_JOINTS].mean() * LEG_CM)


def validation_figures(network: KinematicNetwork, takes: list[Take]) -> dict[str, float]:
    """Joint errors on each take's own body."""
    cases = {"clean_cm": (0.0, True), "noisy_cm": (2.0, True), "noisy_offline_cm": (2.0, False)}

    def error(take: Take, noise: float, causal: bool) -> float:
        joints = network_joints(network, noisy_points(take, noise)[:400], take.lengths, causal)
        return joint_error(joints, reference_joints(take, take.lengths)[:400])

    return {name: float(np.mean([error(take, *case) for take in takes])) for name, case in cases.items() if takes}
