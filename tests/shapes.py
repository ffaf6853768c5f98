"""Small characters made of tubes, as arrays."""

import numpy as np
from scipy import sparse

from supple import Character, Motion, Skeleton


def tube(start, stop, radii, sides=16):
    """A closed tube whose rings have the given radii: vertices, triangles, and each vertex's share of the way."""
    start, stop = np.array(start, float), np.array(stop, float)
    axis = (stop - start) / np.linalg.norm(stop - start)
    across = np.cross(axis, np.eye(3)[np.abs(axis).argmin()])
    across /= np.linalg.norm(across)
    angles = 2 * np.pi * np.arange(sides) / sides
    circle = np.outer(np.cos(angles), across) + np.outer(np.sin(angles), np.cross(axis, across))
    along = np.linspace(0, 1, len(radii))
    rings = start + along[:, None, None] * (stop - start) + np.asarray(radii)[:, None, None] * circle
    here = np.arange(len(radii) * sides).reshape(-1, sides)
    after = np.roll(here, -1, axis=1)
    walls = [
        np.stack(corners, -1) for corners in ((here[:-1], after[:-1], after[1:]), (here[:-1], after[1:], here[1:]))
    ]
    caps = [
        np.stack([np.full(sides, here.size), after[0], here[0]], -1),
        np.stack([np.full(sides, here.size + 1), here[-1], after[-1]], -1),
    ]
    triangles = np.concatenate([part.reshape(-1, 3) for part in walls + caps])
    return np.vstack([rings.reshape(-1, 3), start, stop]), triangles, np.append(np.repeat(along, sides), [0, 1])


def chain_weights(along, count):
    """Smooth weights of `count` bones that share a tube equally."""
    weights = np.maximum(1 - np.abs(np.clip(along * count - 0.5, 0, count - 1)[:, None] - np.arange(count)), 0)
    return weights / weights.sum(1, keepdims=True)


def skeleton(heads, parents, names=None):
    rest = np.tile(np.eye(4), (len(heads), 1, 1))
    rest[:, :3, 3] = heads
    return Skeleton(tuple(names or (f"Bone.{index:03}" for index in range(len(heads)))), np.array(parents), rest)


def grub(radius=0.1):
    """An upright body 1.8 long on five bones, thickest in the middle."""
    radii = radius * (0.45 + 0.55 * np.sin(np.linspace(0, np.pi, 31)) ** 2)
    vertices, triangles, along = tube((0, 0, 0), (0, 0, 1.8), radii)
    bones = skeleton([(0, 0, 0.36 * index) for index in range(5)], range(-1, 4))
    return Character("Grub", bones, vertices, triangles, sparse.csr_array(chain_weights(along, 5)))


def carried(character, path, fps=24.0):
    """The whole character moved along (F, 3) positions."""
    transforms = np.tile(np.eye(4), (len(path), len(character.skeleton.names), 1, 1))
    transforms[..., :3, 3] = np.asarray(path)[:, None]
    return Motion("Shake", transforms, fps)


def shake(character, frames=25, fps=24.0):
    times = np.arange(frames) / fps
    return carried(
        character, 0.08 * np.column_stack([np.sin(4 * np.pi * times), 0 * times, np.cos(6 * np.pi * times)]), fps
    )


def offsets_of(result):
    return np.einsum("fk,kvc->fvc", result.values, result.keys)


def relative_rms(values, reference):
    return np.linalg.norm(values - reference) / np.linalg.norm(reference)
