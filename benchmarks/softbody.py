"""Soft Body's targets."""

import statistics
import time
from collections import deque
from dataclasses import replace

import bpy
import igl
import numpy as np
import torch
from scipy.spatial import KDTree

from supple import (
    Gaussians,
    Shape,
    SoftBody,
    SoftSettings,
    Surroundings,
    deform_gaussians,
    finish,
    read_gaussians,
    simulate_soft_bodies,
)
from supple.core.arrays import Floats, unit
from supple.geometry.rays import RayTree
from supple.geometry.shells import find_shells
from supple.io.splats.gaussians import CENTRE, harmonic_names
from supple.tools.softbody.settings import PRESETS
from supple.tools.softbody.simulation import Simulation, start_simulation
from tools.rendering import world_points

from .common import ASSETS, peak_gigabytes, run_benchmarks, seconds
from .shapes import load_shape, placed, shape_names, with_vertices

_FLOOR = Surroundings(floor=0.0)


def _start(bodies: list[SoftBody]) -> Simulation:
    return finish(start_simulation(bodies, _FLOOR, torch.device("cpu")))


def _seconds_a_step(simulation: Simulation, frames: int) -> float:
    simulation.restart()
    return seconds(lambda: [deque(simulation.advance(), 0) for _ in range(frames)]) / simulation.steps


def beam() -> None:
    reference = np.load(ASSETS / "fem" / "beam.npz")
    shape, expected = Shape("beam", reference["rest"].astype(np.float64), reference["faces"]), reference["step_100"]
    for basis in ("AUTO", "EXACT", "REFINED", "NEURAL"):
        settings = SoftSettings(basis=basis, preset="CUSTOM", young=1e5, poisson=0.45, density=500.0, damping=0.0)
        body, world = SoftBody(shape, settings, shape.points[:, 0] >= 0.98), Surroundings(20, (0, -9.8, 0), substeps=1)
        found = finish(simulate_soft_bodies([body], 101, world)).deformations[0].positions(100)
        chamfer = sum(np.square(KDTree(a).query(b)[0]).mean() for a, b in ((found, expected), (expected, found)))
        print(f"beam, {basis.lower()} basis: squared Chamfer distance {chamfer:.1e} (target 1e-3 for the default)")


def step() -> None:
    """The mean over the first three seconds of a drop, in which it lands, bounces and tumbles."""
    spot = placed(load_shape("spot"), (0, 0, 0.5), tilt=0.4)
    simulations = [_start([SoftBody(with_vertices(spot, count))]) for count in (10_000, 127_000)]
    simulations.append(_start([SoftBody(with_vertices(spot, 10_000), SoftSettings(self_collision=True))]))
    small, large, feeling = np.median([[_seconds_a_step(each, 72) for each in simulations] for _ in range(5)], axis=0)
    print(f"one step: {1000 * small:.1f} ms at 10,000 vertices (target 4); {large / small:.2f} times at 127,000 (1.3)")
    print(f"  with self-collision {feeling / small:.2f} times")


def _add_mesh(shape: Shape) -> bpy.types.Object:
    mesh = bpy.data.meshes.new(shape.name)
    mesh.from_pydata(shape.points.tolist(), [], shape.triangles.tolist())
    obj = bpy.data.objects.new(shape.name, mesh)
    bpy.context.collection.objects.link(obj)
    bpy.context.view_layer.objects.active = obj
    return obj


def drop() -> None:
    shape = with_vertices(placed(load_shape("spot"), (0, 0, 1.0), tilt=0.4), 10_000)
    bpy.ops.wm.read_homefile(use_empty=True)
    _add_mesh(shape)
    ours, memory = seconds(bpy.ops.supple.make_soft), peak_gigabytes()
    print(f"250-frame drop: {ours:.1f} s, in {memory:.2f} GB (target 1.5)")
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.ops.mesh.primitive_plane_add(size=20)
    bpy.context.object.modifiers.new("Collision", "COLLISION")
    obj = _add_mesh(shape)
    obj.modifiers.new("Soft Body", "SOFT_BODY").settings.use_goal = False  # with a goal it would hang in the air
    theirs = seconds(lambda: [bpy.context.scene.frame_set(frame) for frame in range(1, 251)])
    height = np.ptp(world_points([obj], [250])[0, :, 2]) / np.ptp(shape.points[:, 2])
    print(f"  Blender's Soft Body at its cheapest: {theirs:.0f} s, ending {height:.0%} as tall; ", end="")
    print(f"Supple is {theirs / ours:.1f} times faster (target 10)")


def _depth(points: Floats, others: Floats, triangles: np.ndarray) -> float:
    """Of the deepest point inside a mesh."""
    near = points[((points > others.min(0)) & (points < others.max(0))).all(1)]
    inside = near[np.abs(igl.fast_winding_number(others, triangles, near)) > 0.5] if len(near) else near
    return float(np.sqrt(igl.point_mesh_squared_distance(inside, others, triangles)[0].max())) if len(inside) else 0.0


def pile() -> None:
    _pile("jelly", ("JELLY",) * 5)
    _pile("mixed materials", ("JELLY", "JELLY", "PLUSH", "FOAM", "RUBBER"))


def _pile(label: str, presets: tuple[str, ...]) -> None:
    """The first three seconds of a column, five bodies high, that falls onto the floor."""
    names = ("torus", "spot", "koala", "pumpkin", "penguin")
    shapes = [
        placed(load_shape(name), (0.05 * index, 0, 0.1 + 1.05 * index), index) for index, name in enumerate(names)
    ]
    simulation = _start(
        [SoftBody(shape, SoftSettings(preset=preset)) for shape, preset in zip(shapes, presets, strict=True)]
    )
    rate, deformations = 1 / _seconds_a_step(simulation, 72), simulation.deformations()
    deepest = 0.0
    for frame in range(73):
        points = [deformation.positions(frame) for deformation in deformations]
        pairs = ((a, b) for a in range(5) for b in range(5) if a != b)
        deepest = max(deepest, *(_depth(points[a], points[b], shapes[b].triangles) for a, b in pairs))
    print(f"pile of {label}: {rate:.1f} steps a second (target 10); deepest vertex {deepest:.2%} (target 1%)")


def _sunk(shape: Shape, poses: list[Floats]) -> Floats:
    """How deep the deepest vertex of each pose lies in the rest of the shape, leaving out those that do at rest."""
    shells = find_shells(shape.points, shape.triangles)

    def depths(points: Floats) -> Floats:
        posed = replace(shells, points=points[shells.vertices].astype(np.float64))
        normals = unit(posed.area_vectors)
        hits = RayTree(posed.points[posed.triangles]).hits(posed.points, normals, 0.2, 1.0)
        hits = hits.take((posed.triangles[hits.triangles] != hits.lines[:, None]).all(1))
        is_ahead, nearest = hits.distances > 0, np.full(len(posed.points), np.inf)
        np.minimum.at(nearest, hits.lines, np.abs(hits.distances))
        crossed = np.bincount(hits.lines[is_ahead], np.sign(hits.cosines[is_ahead]), len(nearest))
        if len(inside := np.flatnonzero(crossed > 0)):  # a ray that passes through an edge can miscount
            just_off = posed.points[inside] + 1e-5 * normals[inside]
            crossed[inside] = igl.fast_winding_number(posed.points, posed.triangles, just_off).round()
        return np.where(crossed > 0, nearest, 0.0)

    is_clear = depths(shape.points) == 0
    return np.array([depths(points)[is_clear].max() for points in poses])


def itself() -> None:
    """Very soft and watertight shapes, dropped askew or held by their lowest parts, for three seconds."""
    for name, is_held in (("cat", False), ("cat", True), ("scorpion", False), ("koala", False), ("goat_head", False)):
        shape, figures = placed(load_shape(name), (0, 0, 0.02 if is_held else 0.5), tilt=0.4), []
        for is_on in (False, True):
            settings = SoftSettings(softness=10.0 if is_held else 5.0, self_collision=is_on)
            simulation = _start([SoftBody(shape, settings, shape.points[:, 2] < 0.15 if is_held else None)])
            taken, (deformation,) = _seconds_a_step(simulation, 72), simulation.deformations()
            depths = _sunk(shape, [deformation.positions(frame) for frame in range(2, 73, 2)])
            figures.append(f"{depths.max():.1%} deep at worst, {depths[-1]:.1%} at the end, {1000 * taken:.0f} ms")
        print(f"{name}, {'held' if is_held else 'dropped'}: {figures[0]}; with self-collision {figures[1]}")


def gaussians() -> None:
    """The robot, with each Gaussian repeated and jittered, and with harmonics of degree 3."""
    random, robot = np.random.default_rng(0), read_gaussians(ASSETS / "splats" / "playbot_robot.ply")
    chosen = random.integers(len(robot.columns["x"]), size=1_000_000)
    columns = {name: column[chosen] for name, column in robot.columns.items()}
    for name in (*CENTRE, *harmonic_names(45)):
        columns[name] = columns.get(name, 0) + 0.002 * random.standard_normal(len(chosen), np.float32)
    many = Gaussians("robot", columns)
    body = SoftBody(Shape("robot", many.stacked(CENTRE)), spin=(3.0, 1.0, 0.0))
    frames = deform_gaussians(many, finish(simulate_soft_bodies([body], 9)).deformations[0])
    first, *others = (seconds(lambda: next(frames)) for _ in range(9))
    print(
        f"1 million Gaussians: {statistics.median(others):.2f} s a frame (target 0.5), the first {first:.1f} s; ",
        end="",
    )
    print(f"{peak_gigabytes():.1f} GB (target 3)")


def every_shape() -> None:
    """Dropped askew from half their size. At rest: no point moves 0.1% of the size in a frame, for half a second."""
    rested, lowest, failures = [], 0.0, []
    for name in shape_names():
        for preset in PRESETS:
            started = time.perf_counter()
            simulation = _start(
                [SoftBody(placed(load_shape(name), (0, 0, 0.5), tilt=0.4), SoftSettings(preset=preset))]
            )
            (body,), still = simulation.bodies, 0
            while still < 12 and simulation.frame < 20 * 24:
                before = body.coordinates
                deque(simulation.advance(), 0)
                moves = body.skin.place(body.coordinates - before)
                still = still + 1 if np.linalg.norm(moves, axis=1).max() < 1e-3 else 0
            (deformation,) = simulation.deformations()
            heights = [deformation.positions(frame)[:, 2].min() for frame in (*range(min(36, simulation.frame)), -1)]
            if still < 12 or not abs(heights[-1]) < 0.01:
                failures.append(f"{name} {preset}")
            rested.append(simulation.frame / 24)
            lowest = min(lowest, *heights)
            print(
                f"  {name} {preset}: {rested[-1]:.1f} s, {heights[-1]:.2%} over the floor, lowest {min(heights):.2%}",
                end="",
            )
            print(f" ({time.perf_counter() - started:.0f} s)", *simulation.notes, flush=True)
    print(
        f"{len(rested)} drops, at rest after {statistics.median(rested):.1f} s (median), {max(rested):.1f} s at most;"
    )
    print(f"deepest under the floor {-lowest:.1%}; not at rest on it: {', '.join(failures) or 'none'}")


if __name__ == "__main__":
    run_benchmarks({run.__name__: run for run in (drop, gaussians, beam, step, pile, itself, every_shape)})
