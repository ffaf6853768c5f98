"""How much of a default Polish's solve a GPU would take over. Run it by `python -m benchmarks.devices share`.

Everything is timed as it runs on the CPU, by kernels where there are any. The share is that of the steps which have a
batched form, so it bounds the gain by Amdahl's law, and says nothing of any GPU's speed.
"""

import signal
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any
from unittest import mock

import bpy

from supple import devices, finish
from supple.baking import keys, sharing
from supple.core.linalg import panels, tensors
from supple.flesh import dent_keys, dents
from supple.flesh.creases import Creases
from supple.flesh.membrane import prepare_membrane
from supple.flesh.playing import PlayedSkin, PosedSkin
from supple.flesh.pressing import Press
from supple.flesh.tucking import tuck
from supple.geometry.crossings import SkinCrossings
from supple.geometry.shortlist import NO_SHORTLISTS
from supple.physics import responses
from supple.posing.solver import PoseSolver
from supple.rig.character import Character
from supple.rig.deformer import Deformer
from supple.tools.jiggle.bake import bake_jiggle
from supple.tools.jiggle.simulate import simulate
from supple.tools.jiggle.surface import JiggleSurface
from supple.tools.retarget.solve import retarget_versions
from supple.tools.untangle.detector import Detector
from supple.tools.untangle.model import prepare_collisions
from supple.tools.untangle.solve import untangle_motion

from .common import open_character, run_benchmarks
from .polish import HEAVY
from .retarget import cut_clip
from .speed import CLIPS

Functions = tuple[Callable[..., Any], ...]
Seconds = dict[str, dict[str, float]]  # of each stage's steps
_FRAMES, _INTERVAL = 250, 0.0002  # seconds between samples
_REST, _MEMBRANE, _SEARCH = "the rest", "the membrane's solve", "the search for contacts"


@dataclass(frozen=True)
class Stage:
    """Its steps, by the functions that do them. What is `on_cpu` stays there, even inside a step that is `batched`."""

    entries: Functions
    batched: dict[str, Functions] = field(default_factory=dict)
    on_cpu: dict[str, Functions] = field(default_factory=dict)

    def step(self, stack: frozenset[CodeType]) -> str:
        steps = (self.on_cpu | self.batched).items()
        return next((name for name, functions in steps if _is_in(functions, stack)), _REST)


_CONVERTING = tensors.SparseMatrix.__init__, tensors.to_dense, tensors.to_tensor
_FRONTS = (panels.PanelFactor.eliminate,)
STAGES = {
    "Retarget": Stage((retarget_versions,), on_cpu={"the pose solver": (PoseSolver.improve,)}),
    "Untangle": Stage(
        (untangle_motion, prepare_collisions),
        {"skinning and the crossing test": (SkinCrossings.of_poses, Deformer.sums)},
        {"the pose solver": (PoseSolver.improve,), "depth maps and slides": (Detector._measure,)},
    ),
    "Jiggle": Stage(
        (bake_jiggle,),
        {
            "the basis": (*_FRONTS, responses.response_modes, responses.Modes.seen_by),
            "unskinning and keys": (JiggleSurface.rest_offsets, keys._find_values, keys._squares),
        },
        {
            "the steps in time": (simulate,),
            _REST: (*_CONVERTING, tensors.symmetric_eigen, responses._whats_new, responses._diagonalised),
        },
    ),
    "Dents": Stage(
        (dents.press_flesh, prepare_membrane),
        {
            "skinning, probes and normals": (PlayedSkin.pose, PosedSkin.track, Press._normals),
            "creases": (Creases.smoothing,),
            _SEARCH: (),  # it lies inside the solve's kernel: see `_listed_share`
        },
        {_MEMBRANE: (Press.solve,), _REST: (PlayedSkin.bones, Press.__init__, tuck)},
    ),
    "Shared keys": Stage(
        (dent_keys.find_dent_keys, dent_keys.DentKeys.fit, sharing.share_keys, sharing.SharedKeys.fit)
    ),
    "Other preparation": Stage((Character.derived,)),
}


def _no_seconds() -> Seconds:
    return {name: defaultdict(float) for name in STAGES}


def _is_in(functions: Functions, stack: frozenset[CodeType]) -> bool:
    return any(function.__code__ in stack for function in functions)


@contextmanager
def _sampling() -> Iterator[dict[frozenset[CodeType], float]]:
    """CPU seconds by the functions that were running. A kernel delays a sample, which then stands for all its time."""
    seconds, since = defaultdict[frozenset[CodeType], float](float), time.process_time()

    def sample(_: int, frame: FrameType | None) -> None:
        nonlocal since
        took, stack = time.process_time() - since, []
        while frame:
            stack.append(frame.f_code)
            frame = frame.f_back
        seconds[frozenset(stack)] += took
        signal.setitimer(signal.ITIMER_REAL, _INTERVAL)
        since = time.process_time()

    signal.signal(signal.SIGALRM, sample)
    signal.siginterrupt(signal.SIGALRM, False)
    signal.setitimer(signal.ITIMER_REAL, _INTERVAL)
    try:
        yield seconds
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)


def _listed_share(call: Any) -> float:
    """Of the membrane's solve, what is saved when it is given a device's lists of pairs."""
    seconds, solve = [0.0, 0.0], Press.solve

    def both_ways(press: Press, probes: Any, lists: Any, frames: Any, scales: Any, state: Any) -> Any:
        for way, (given, own) in enumerate([(NO_SHORTLISTS, deepcopy(state)), (lists, state)]):
            started = time.process_time()
            solved = solve(press, probes, given, frames, scales, own)
            seconds[way] += time.process_time() - started
        return solved

    with mock.patch.object(dents, "is_host", lambda _: False), mock.patch.object(Press, "solve", both_ways):
        finish(dents.press_flesh(*call.args, **call.kwargs))
    return 1 - seconds[1] / seconds[0]


def _search_then_measure(detector: Detector, poses: Any, with_presses: bool) -> Any:
    """In two kernels instead of one, so that the samples tell the part that a GPU takes over from the rest."""
    return detector._measure(poses, detector._crossings.of_poses(poses), with_presses)


def _polish(rig: bpy.types.Object, clip: str, listed: dict[str, float]) -> Seconds:
    """`listed` keeps each clip's `_listed_share`."""
    bpy.context.view_layer.objects.active = rig
    if bpy.ops.supple.remove_polish.poll():
        bpy.ops.supple.remove_polish()
    bpy.ops.supple.import_clip(filepath=str(cut_clip(CLIPS[clip], _FRAMES)))
    with mock.patch.object(dents, "press_flesh", wraps=dents.press_flesh) as pressing, _sampling() as samples:
        bpy.ops.supple.polish()
    seconds = _no_seconds()
    for stack, took in samples.items():
        if name := next((name for name, stage in STAGES.items() if _is_in(stage.entries, stack)), None):
            seconds[name][STAGES[name].step(stack)] += took
    if clip not in listed:
        listed[clip] = _listed_share(pressing.call_args)
    seconds["Dents"][_SEARCH] = listed[clip] * seconds["Dents"][_MEMBRANE]
    seconds["Dents"][_MEMBRANE] -= seconds["Dents"][_SEARCH]
    return seconds


def _report(label: str, seconds: Seconds) -> None:
    batched = {name: sum(seconds[name][step] for step in stage.batched) for name, stage in STAGES.items()}
    whole = sum(sum(steps.values()) for steps in seconds.values())
    print(f"{label}: {sum(batched.values()) / whole:.0%} of {whole:.2f} s")
    for name, steps in seconds.items():
        parts = (f"{step} {took:.2f}" + " (batched)" * (step in STAGES[name].batched) for step, took in steps.items())
        if own := sum(steps.values()):
            print(f"  {name}: {batched[name] / own:.0%} of {own:.2f} s;", "; ".join(parts))


def share() -> None:
    """Target 70%. The first press meets the character, and so finds its basis."""
    rig, listed = open_character(HEAVY.name), dict[str, float]()
    bpy.context.scene.render.fps = 30
    total = _no_seconds()
    with (
        mock.patch.object(devices, "usable_devices", lambda: {"cpu": "CPU"}),
        mock.patch.object(Detector, "_search", _search_then_measure),
    ):
        _report("walk, on a new character", _polish(rig, "walk", listed))
        for clip in CLIPS:
            _report(clip, seconds := _polish(rig, clip, listed))
            for name, steps in seconds.items():
                for step, took in steps.items():
                    total[name][step] += took
    _report("those three together", total)


if __name__ == "__main__":
    run_benchmarks({"share": share})
