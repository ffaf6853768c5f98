"""Soft Body's jobs, which the operators and the command share."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from bpy.types import Object

from supple.progress import Job, Progress, span
from supple.splats.ply import write_table

from ..runner import Report, load_torch
from ..scene.files import check_writable, safe_name, whole_file
from ..scene.objects import ObjectRef
from ..scene.placements import can_be_keyed, key_placements
from ..scene.shapes import is_splats, rest_points
from ..scene.soft_bakes import SoftBake, stored_deformation, write_bake
from ..scene.splats import read_splats
from .reading import SceneBody, Setup, read_setup

if TYPE_CHECKING:
    from supple.softbody.deformation import Deformation


def simulate_job(objects: list[Object], device: str) -> Job[Report]:
    """Simulate these objects together, with the settings that they and the scene store."""
    return _simulate(read_setup(objects), device)


def _simulate(reading: Job[Setup], device: str) -> Job[Report]:
    started = time.perf_counter()
    setup = yield from span(reading, 0.0, 0.05)
    yield from span(load_torch(), 0.05, 0.05)
    from supple.softbody.simulate import simulate_soft_bodies

    bodies = [each.body for each in setup.bodies]
    result = yield from span(
        simulate_soft_bodies(bodies, len(setup.frames), setup.surroundings, device=device), 0.05, 0.9
    )
    report = yield from span(bake_deformations(setup, result.deformations, result.notes, device), 0.9, 1.0)
    seconds = time.perf_counter() - started
    return Report(
        f"{report.summary}, in {seconds:.1f} s",
        report.notes,
        report.figures | {"steps": result.steps, "seconds": seconds},
    )


def bake_deformations(setup: Setup, deformations: list["Deformation"], notes: list[str], device: str) -> Job[Report]:
    notes, bakes, count = setup.notes + notes, [], len(deformations)
    for index, (body, deformation) in enumerate(zip(setup.bodies, deformations, strict=True)):
        bakes.append(
            (yield from span(_fit(setup, body, deformation, notes, device), index / count, (index + 1) / count))
        )

    rows: list[dict[str, Any]] = []
    for obj, (bake, error) in zip([body.obj.get() for body in setup.bodies], bakes, strict=True):
        action, kept = write_bake(obj, bake)
        obj.supple_soft.is_soft = True
        notes += [f"Your edits to the earlier bake are kept as {name!r}" for name in kept]
        rows.append({"object": obj.name, "action": action.name, "shape_keys": len(bake.keys), "key_error": error})
    figures = {"frames": len(bakes[0][0].frames), "shape_keys": sum(row["shape_keys"] for row in rows), "objects": rows}
    what = repr(rows[0]["object"]) if count == 1 else f"{count} bodies"
    return Report(f"Baked {what}: {figures['frames']} frames into {figures['shape_keys']} shape keys", notes, figures)


def _fit(
    setup: Setup, body: SceneBody, deformation: "Deformation", notes: list[str], device: str
) -> Job[tuple[SoftBake, float]]:
    """The rigid part goes into the object's keyframes where it can, and all that they leave into shape keys."""
    from supple.devices import on_device

    count = len(deformation.track)
    held = np.minimum(np.arange(count), len(body.worlds) - 1)  # a live take may outlast the range
    tracks, placements = {}, body.worlds[held]
    if not body.follows_itself and can_be_keyed(body.obj.get()):
        keyed = key_placements(body.obj.get(), deformation.rigid_motion @ placements[0], placements, body.bases[held])
        tracks, placements = keyed.tracks, keyed.placements
    most = 0 if tracks and body.body.settings.preset == "RIGID" else setup.settings.most_keys
    fitted = yield from on_device(device, lambda on: deformation.shape_keys(placements, most, on), notes)
    keys, values, error = fitted.offsets, fitted.values, fitted.error if most else 0.0
    if error > 0.05:
        notes.append(f"The shape keys of {body.obj.name!r} miss {error:.0%} of its bending: raise Most Keys")
    if setup.settings.unit_keys:
        keys, values = np.concatenate([keys, -keys]), np.hstack([values, -values]).clip(0.0)
    stored = deformation.to_bytes() if is_splats(body.obj.get()) else b""
    return SoftBake(setup.frames[0] + np.arange(count), placements[0], tracks, keys, values, stored), error


def export_splats_job(objects: list[Object], path: Path, device: str) -> Job[Report]:
    """One PLY for each frame, numbered after `path`. With several objects, each one's name comes before the number."""
    check_writable(path, (".ply",))
    stored = [(ObjectRef.to(obj), *stored_deformation(obj)) for obj in objects]

    def export() -> Job[Report]:
        yield from load_torch()
        from supple.softbody.deformation import Deformation
        from supple.softbody.gaussians import deform_gaussians

        names = []
        with ExitStack() as files:  # none appears before all are written
            for index, (obj, data, placement, first) in enumerate(stored):
                points = rest_points(obj.get()) @ placement[:3, :3].T + placement[:3, 3]
                deformation = Deformation.from_bytes(data, obj.name, points)
                stem = path.stem if len(stored) == 1 else f"{path.stem}_{safe_name(obj.name)}"
                for frame, moved in enumerate(
                    deform_gaussians(read_splats(obj.get()), deformation, placement, device=device)
                ):
                    names.append(f"{stem}_{first + frame:04}.ply")
                    with files.enter_context(whole_file(path.with_name(names[-1]))).open("wb") as file:
                        write_table(file, moved.columns)
                    yield Progress((index + frame / len(deformation.track)) / len(stored), "Writing the splats")
        return Report(f"Wrote {len(names)} files, from {names[0]!r} to {names[-1]!r}", figures={"files": names})

    return export()
