"""Training shapes that resemble real ones: creatures, furniture, plants, tools and containers, from simple parts."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from supple.core.arrays import Floats
from supple.geometry.grid import CORNERS
from supple.geometry.shape import Shape

Random = np.random.Generator
Parts = list[Floats]  # each the convex hull of some points

_RIGHT, _FORWARD, _UP = np.eye(3)
_HEIGHTS, _TURNS = np.linspace(-0.98, 0.98, 40), np.arange(40) * np.pi * (3 - 5**0.5)
_BALL = np.column_stack([np.sqrt(1 - _HEIGHTS**2) * wave(_TURNS) for wave in (np.cos, np.sin)] + [_HEIGHTS])


def generate_shape(random: Random) -> Shape:
    kinds: list[Callable[[Random], Parts]] = [_creature] * 4 + [_furniture] * 3 + [_plant] * 2 + [_turned, _gadget]
    kind = kinds[random.integers(len(kinds))]
    points, triangles, count = [], [], 0
    for part in kind(random):
        hull = ConvexHull(part, qhull_options="QJ")
        a, b, c = part[hull.simplices.T]
        outwards = (np.cross(b - a, c - a) * hull.equations[:, :3]).sum(1, keepdims=True) > 0
        triangles.append(count + np.where(outwards, hull.simplices, hull.simplices[:, ::-1]))
        points.append(part)
        count += len(part)
    return Shape(kind.__name__.strip("_"), np.concatenate(points), np.concatenate(triangles))


def _between(random: Random, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _unit(vector: Floats) -> Floats:
    return vector / np.linalg.norm(vector)


def _box(low: Floats | tuple[float, ...], size: Floats | tuple[float, ...]) -> Floats:
    return np.asarray(low) + CORNERS * np.asarray(size)


def _limb(
    random: Random, start: Floats, heading: Floats, length: float, radius: float, flat: float = 1.0
) -> tuple[Parts, Floats]:
    """A bent, tapering chain of capsules, and its joints."""
    count = random.integers(2, 6)
    curl, taper = random.normal(size=3) * _between(random, 0.05, 0.6), _between(random, 0.3, 1.1)
    section = (_BALL * [flat, 1, 1]) @ Rotation.random(rng=random).as_matrix()
    joints, balls = [start], [start + radius * section]
    for index in range(1, count + 1):
        joints.append(joints[-1] + _unit(heading) * length / count)
        balls.append(joints[-1] + radius * taper ** (index / count) * section)
        heading = _unit(heading) + curl + 0.15 * random.normal(size=3)
    return [np.concatenate(balls[index : index + 2]) for index in range(count)], np.array(joints)


def _creature(random: Random) -> Parts:
    girth = np.array([_between(random, 0.2, 0.9), 1.0, _between(random, 0.25, 0.9)])
    body = [_BALL * girth]
    for end in (1, -1):  # neck and head; tail
        if random.random() < 0.8:
            heading = end * _FORWARD + random.uniform(-0.3, 1.2) * _UP
            length = _between(random, 0.3, 1.2 if end > 0 else 3.0)
            limb, joints = _limb(random, 0.8 * end * _FORWARD, heading, length, _between(random, 0.06, 0.35))
            body += limb
            if random.random() < (0.9 if end > 0 else 0.3):
                size = _between(random, 0.2, 0.65)
                body.append(joints[-1] + _BALL * size * random.uniform(0.6, 1.3, 3) * [1 if end > 0 else 0.2, 1, 1])
                for _ in range(random.integers(3)):  # ears, horns and antennae
                    heading, radius = _RIGHT + _UP + 0.6 * random.normal(size=3), size * _between(random, 0.1, 0.5)
                    ear = _limb(random, joints[-1], heading, size * random.uniform(1.3, 2.6), radius, 0.6)[0]
                    body += ear + [part * [-1, 1, 1] for part in ear]
    pairs, length, radius = (
        random.choice([0, 1, 2, 2, 2, 2, 3, 4, 5]),
        _between(random, 0.5, 2.2),
        _between(random, 0.05, 0.3),
    )
    splay = random.uniform(0.0, 1.5)
    for along in np.linspace(-0.65, 0.65, pairs):
        start, flat = np.array([0.55 * girth[0], along, -0.2 * girth[2]]), random.choice([1.0, 1.0, 0.3])
        heading = np.array([np.sin(splay), along * splay, -np.cos(splay)]) + 0.2 * random.normal(size=3)
        limb, joints = _limb(random, start, heading, length * random.uniform(0.7, 1.3), radius / flat**0.5, flat)
        if random.random() < 0.3:  # a paw or a claw
            limb.append(joints[-1] + _BALL * radius * random.uniform(0.8, 2.2, 3))
        elif random.random() < 0.15:
            for _ in range(3):
                limb += _limb(random, joints[-1], heading + random.normal(size=3), 0.4 * length, 0.4 * radius)[0]
        body += limb + [part * [-1, 1, 1] for part in limb]
    if random.random() < 0.25:  # a fin
        body.append(_BALL * [0.04, 0.4, 0.5] + girth[2] * _UP)
    return body


def _furniture(random: Random) -> Parts:
    width, depth = _between(random, 0.8, 3.0), 1.0
    slab, post, drop = _between(random, 0.03, 0.45), _between(random, 0.035, 0.2), _between(random, 0.12, 1.4)
    parts = [_box((0, 0, 0), (width, depth, slab))]
    feet = [np.array([x, y, 0.0]) for x in (0, width - post) for y in (0, depth - post)]
    support = random.random()
    if support < 0.7:
        splay = random.choice([0.0, 0.2]) * drop
        for foot in feet:
            top = _box(foot, (post, post, slab))
            parts.append(np.concatenate([top, top + splay * np.sign(foot - 0.1) * [1, 1, 0] - drop * _UP]))
        if not splay and random.random() < 0.4:
            height = -drop * random.uniform(0.3, 0.9)
            parts += [_box((0, y, height), (width, post, post)) for y in (0, depth - post)]
            if random.random() < 0.5:
                parts += [_box((x, 0, height), (post, depth, post)) for x in (0, width - post)]
    elif support < 0.85:  # a pedestal
        parts.append(_box((width / 2 - post, 0.5 - post, -drop), (2 * post, 2 * post, drop)))
        parts.append(_BALL * [0.4, 0.4, post] + [width / 2, 0.5, -drop])
    else:  # a cabinet
        parts += [_box((x, 0, -2 * drop), (post, depth, 2 * drop)) for x in (0, width - post)]
        parts += [_box((0, 0, z), (width, depth, post)) for z in np.linspace(-2 * drop, 0, random.integers(1, 5))[:-1]]
    if random.random() < 0.6:
        rise, thick = _between(random, 0.5, 1.5), max(post, slab * random.uniform(0.3, 0.8))
        if random.random() < 0.5:
            back = [_box((0, 0, 0), (width, thick, rise))]
        else:
            back = [_box((x, 0, 0), (post, post, rise)) for x in np.linspace(0, width - post, random.integers(2, 6))]
            for z in np.linspace(rise, 0.4 * rise, random.integers(1, 4)):
                back.append(_box((0, 0, z - 2 * post), (width, post, 2 * post)))
        lean = random.uniform(0.0, 0.25)
        parts += [part - lean * part[:, 2:] * _FORWARD for part in back]
        if random.random() < 0.45:  # arms
            for x in (0, width - thick):
                parts.append(_box((x, -0.1, 0.45 * rise), (thick, depth, thick)))
                parts.append(_box((x, 0 if slab > 0.15 else 0.8, 0), (thick, 0.9 if slab > 0.15 else post, 0.5 * rise)))
    return parts


def _plant(random: Random) -> Parts:
    parts, leaves, levels = Parts(), random.choice([0.0, 0.0, _between(random, 0.08, 0.35)]), random.integers(1, 4)
    shoots = [(np.zeros(3), _UP, 1.0, _between(random, 0.025, 0.17), 0)]
    while shoots and len(parts) < 120:
        start, heading, length, radius, level = shoots.pop(0)
        limb, joints = _limb(random, start, heading, length, radius)
        parts += limb
        if level < levels:
            for joint in random.choice(joints[1:], random.integers(1, 6 - level)):
                turned = _unit(heading) * 0.6 + _unit(random.normal(size=3))
                shoots.append((joint, turned, length * random.uniform(0.4, 0.85), max(0.6 * radius, 0.012), level + 1))
        elif leaves:
            leaf = _BALL * leaves * [1.0, random.uniform(0.3, 1.0), random.choice([0.08, 0.8])]
            parts.append(joints[-1] + leaf @ Rotation.random(rng=random).as_matrix())
    if random.random() < 0.35:  # a pot
        parts.append(_BALL * random.uniform(0.12, 0.35, 3))
    return parts


def _turned(random: Random) -> Parts:
    """Lamps, vases, bowls and rings: an outline turned on a lathe, solid or hollow."""
    count = random.integers(2, 7)
    radii = [_between(random, 0.08, 1.0) for _ in range(count)]
    heights = np.cumsum([_between(random, 0.05, 1.0) for _ in range(count)])
    angles = np.linspace(0, 2 * np.pi, 13)
    circle = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    rings = np.array([radius * circle + height * _UP for radius, height in zip(radii, heights, strict=True)])
    if random.random() < 0.6:
        return [rings[index : index + 2].reshape(-1, 3) for index in range(count - 1)]
    wall = _BALL[::3] * _between(random, 0.03, 0.25)
    return [
        (rings[index : index + 2, side : side + 2].reshape(-1, 1, 3) + wall).reshape(-1, 3)
        for index in range(count - 1)
        for side in range(random.choice([6, 9, 12, 12]))
    ]


def _gadget(random: Random) -> Parts:
    """Bars, plates and lumps, stuck together, some with prongs."""
    parts: Parts = []
    for _ in range(random.integers(1, 7)):
        size = np.array([_between(random, 0.06, 1.5) for _ in range(3)])
        part = (CORNERS - 0.5 if random.random() < 0.6 else 0.6 * _BALL) * size
        if random.random() < 0.4:
            part = part @ Rotation.random(rng=random).as_matrix()
        if parts:
            host = parts[random.integers(len(parts))]
            part = part - 0.8 * random.choice(part) + 0.8 * random.choice(host) + 0.2 * host.mean(0)
        parts.append(part)
    if random.random() < 0.5:
        host, heading, radius = parts[0], random.normal(size=3), _between(random, 0.03, 0.12)
        first, last = random.choice(host, 2, replace=False)
        for start in np.linspace(first, last, random.integers(2, 7)):
            parts += _limb(random, 0.9 * start, heading + start, _between(random, 0.5, 1.2), radius)[0]
    return parts
