"""Where a body is soft, found from its shape and skeleton: thick flesh is, and skulls, hands and feet are not."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..arrays import Bools, Floats, Ints, smoothstep
from ..geometry.volume import Volume, build_volume
from ..linalg.sparse import row_argmax
from ..progress import Job
from ..rig.anatomy import Anatomy, find_anatomy, name_words
from ..rig.character import Character

_FIRM_WORDS = {"head", "skull", "hand", "wrist", "foot", "ankle", "paw", "hoof"}
_EXTREMITY_REACH = 0.14  # of the body's size: the joints of a hand, foot or face lie within this of its base
_EXTREMITY_NECK = 0.3  # its cross-section there is at most this share of its skin; a breast's or a belly's is more
_THIN_SOFTNESS = 0.35
_EAR_SOFTNESS = 0.5


def find_softness(character: Character) -> Job[Floats]:
    """The (V,) softness that a bake uses where none is painted."""
    anatomy = find_anatomy(character)
    volume = yield from build_volume(character, anatomy)
    return automatic_softness(character, anatomy, volume)


def automatic_softness(character: Character, anatomy: Anatomy, volume: Volume) -> Floats:
    """(V,) from 0, which follows the rig exactly, to 1."""
    owners = row_argmax(volume.from_vertices @ character.weights)
    extremities = _extremities(character, anatomy, volume, owners)
    firm_bones = anatomy.subtrees[extremities].any(0)
    firm = firm_bones[owners]

    # Limbs firm up towards their ends, over a share of the way from there to the middle of the body.
    from_firm = volume.distances_from(firm)
    from_middle = volume.distances_from(~firm & (volume.depths >= 0.8 * volume.depths[~firm].max()))
    way = np.minimum(from_firm, 1e6 * character.size) / np.minimum(from_firm + from_middle + 1e-12, 1e6 * character.size)
    way[np.isinf(from_middle)] = np.where(firm, 0.0, 0.3)[np.isinf(from_middle)]  # parts that touch no trunk
    thickness = _thickness(volume) / character.size
    softness = smoothstep(0.0, 0.55, way) * (_THIN_SOFTNESS + (1 - _THIN_SOFTNESS) * smoothstep(0.005, 0.035, thickness))
    on_vertices = volume.to_vertices @ (volume.to_nodes @ softness) * (1 - character.weights @ firm_bones).clip(0, 1)

    if len(extremities):
        head = max((anatomy.subtrees[bone][owners] for bone in extremities), key=lambda part: volume.depths[part].max())
        ears = volume.to_vertices @ (volume.to_nodes @ _ear_softness(volume, head, character.size))
        on_vertices = np.maximum(on_vertices, ears if character.props is None else ears * ~character.props)
    return np.where(on_vertices > 0.01, on_vertices, 0.0)


def _extremities(character: Character, anatomy: Anatomy, volume: Volume, owners: Ints) -> Ints:
    """The bones at which heads, hands and feet begin."""
    bones = anatomy.bones[1:]
    below = anatomy.subtrees[bones]
    reach = np.where(below, np.linalg.norm(anatomy.joints[bones, None] - anatomy.joints, axis=-1), 0.0).max(1)

    touching = sparse.coo_array(volume.to_elements @ volume.to_elements.T)
    is_face = np.isclose(touching.data, 4 / 64)  # four nodes in common
    ends = (owners[touching.row[is_face]], owners[touching.col[is_face]])
    faces = sparse.csr_array((np.ones(is_face.sum()), ends), shape=(len(anatomy.parents),) * 2)
    neck = ((below @ faces) * ~below).sum(1)
    skin = below @ np.bincount(owners, volume.on_skin, len(anatomy.parents))

    by_shape = (reach < _EXTREMITY_REACH * character.size) & (neck < _EXTREMITY_NECK * skin)
    by_name = np.array([not _FIRM_WORDS.isdisjoint(name_words(character.skeleton.names[bone])) for bone in bones], bool)
    found = bones[(by_shape | by_name) & (skin > 0)]
    # A body of a few bones can look like nothing but extremities.
    return found if anatomy.subtrees[found].any(0)[owners].mean() < 0.9 else found[:0]


def _thickness(volume: Volume) -> Floats:
    """(E,) the greatest depth within a few cells."""
    thickness = volume.depths
    for _ in range(3):
        at_nodes = np.zeros(len(volume.node_positions))
        np.maximum.at(at_nodes, volume.elements, thickness[:, None])
        thickness = at_nodes[volume.elements].max(1)
    return thickness


def _ear_softness(volume: Volume, head: Bools, size: float) -> Floats:
    """(E,) softness of the thin parts that stand far out from the skull: long ears, antennae, a ponytail."""
    softness = np.zeros(len(head))
    skull = head & (volume.depths > 2 * volume.grid.spacing)
    if skull.any():
        distances, nearest = KDTree(volume.centres[skull]).query(volume.centres[head])
        beyond = (distances - volume.depths[skull][nearest]) / size
        softness[head] = _EAR_SOFTNESS * smoothstep(0.05, 0.12, beyond)
    return softness
