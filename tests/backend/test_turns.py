import numpy as np
from scipy.spatial.transform import Rotation

from supple.core.linalg.tensors import to_array, to_tensor
from supple.rig.turns import partial_rotations, twist_angles


def test_a_share_of_a_rotation_is_a_share_of_its_vector(device):
    vectors = np.append(Rotation.random(50, rng=0).as_rotvec(), np.zeros((1, 3)), 0)
    rotations = to_tensor(Rotation.from_rotvec(vectors).as_matrix(), device)
    found = partial_rotations(rotations, to_tensor([0.3], device))
    assert np.allclose(to_array(found), Rotation.from_rotvec(0.3 * vectors).as_matrix(), atol=1e-4)


def test_twist_ignores_swing_and_fades_at_a_half_turn(device):
    axis, angles = np.array([0.6, 0.0, 0.8]), [-2.0, 0.0, 0.4, 2.3, np.pi]
    rotations = Rotation.from_rotvec([0, 0.9, 0]) * Rotation.from_rotvec(np.outer(angles, axis))
    found = twist_angles(to_tensor(rotations.as_matrix(), device), to_tensor(np.cross(np.eye(3), axis), device))
    assert np.allclose(to_array(found).ravel(), [*angles[:-1], 0], atol=1e-3)
