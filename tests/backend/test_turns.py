import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from supple.core.linalg.tensors import to_array, to_tensor
from supple.rig.rotations import carried_points, carried_transforms, inverse_transforms, nearest_rotations
from supple.rig.turns import partial_rotations, twist_angles
from supple.tools.retarget.following import Following, Rules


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


def affine(*shape):
    transforms = np.random.default_rng(0).normal(size=(*shape, 4, 4))
    transforms[..., 3, :] = 0, 0, 0, 1
    return transforms


def test_bones_carry_points_and_transforms():
    transforms, offsets, bones = affine(5, 3), affine(4), np.array([2, 0, -1, 1])
    wanted = transforms[:, bones] @ offsets
    assert np.allclose(carried_transforms(transforms, bones, offsets), wanted)
    assert np.allclose(carried_points(transforms, bones, offsets[:, :3, 3]), wanted[..., :3, 3])
    with pytest.raises(IndexError):
        carried_points(transforms, bones + 1, offsets[:, :3, 3])


def test_a_flattened_transform_has_no_inverse():
    transforms = affine(4, 2)
    wanted = np.linalg.inv(transforms)
    transforms[1, 0, :, 2], wanted[1, 0] = 0, np.eye(4)
    inverses, is_singular = inverse_transforms(transforms)
    assert np.allclose(inverses, wanted)
    assert np.argwhere(is_singular).tolist() == [[1, 0]]


@pytest.mark.parametrize("stretch", [(1, 1, 1), (50, 50, 50), (1, 1.01, 1), (3, 2, -1)])
def test_the_nearest_rotation_is_without_the_stretch(stretch):
    rotations = Rotation.random(6, rng=0).as_matrix().reshape(2, 3, 3, 3)
    assert np.allclose(nearest_rotations(rotations * stretch), rotations)


@pytest.mark.parametrize("is_adjusted", [False, True])
def test_the_kernel_follows_a_source_as_torch_does(is_adjusted, device):
    rotations = Rotation.random(80, rng=0).as_matrix()
    rules = Rules(
        parents=np.array([-1, 0, 0, 1, 3, 3]),
        heads=np.random.default_rng(0).normal(size=(6, 3)),
        thighs=np.array([1, 2]),
        firsts=np.array([0, 1, 2, 3, 3, 4]),
        seconds=np.array([0, 2, 2, 3, 3, 4]),
        shares=np.array([0, 0.3, 0, 0, 0, 0]),
        alignments=rotations[:6],
        rolled=np.array([[4, 3, 5]]),
        roll_shares=np.array([0.6]),
        roll_axes=np.array([[0.6, 0, 0.8]]),
        adjustments=rotations[6:18].reshape(2, 6, 3, 3)[: 2 * is_adjusted],
    )
    following, source = Following(rules), to_tensor(rotations[20:].reshape(12, 5, 3, 3), device)
    assert following(source.cpu()) == pytest.approx(following.in_torch(source), abs=1e-3)
