import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from supple.core import devices
from supple.rig.character import forget_derived
from tests.workloads import WORKLOADS

from .strict_device import AWAY, StrictDevice


@pytest.mark.parametrize("name", WORKLOADS)
def test_no_tool_makes_a_tensor_on_the_wrong_device(name, monkeypatch):
    monkeypatch.setattr(devices, "usable_devices", lambda: {str(AWAY): "Strict"})
    try:
        with StrictDevice() as strict:
            assert np.isfinite(WORKLOADS[name]("auto", 1)).all()
    finally:
        forget_derived()
    assert strict.used


@pytest.mark.parametrize(
    "slip", [lambda away: away + torch.ones(3), lambda away: away.numpy(), lambda away: away.double()]
)
def test_the_strict_device_notices(slip):
    with StrictDevice(), pytest.raises(RuntimeError, match="device"):
        slip(torch.ones(3, device=AWAY) * 2)


@pytest.mark.parametrize("name", sorted(set(WORKLOADS) - {"learn_character"}))  # training magnifies any rounding
def test_a_gpu_agrees_with_the_cpu(name, device):
    if device.type == "cpu":
        pytest.skip("needs a GPU: set SUPPLE_TEST_DEVICE")
    assert np.abs(WORKLOADS[name](device.type, 1) - WORKLOADS[name]("cpu", 1)).mean() < 0.005


def test_the_backends_tests_and_timings_need_no_blender():
    script = (
        "import sys, pytest; sys.modules['bpy'] = None; import benchmarks.devices; sys.exit(pytest.main(sys.argv[1:]))"
    )
    words = [sys.executable, "-c", script, "--collect-only", "tests/backend"]
    run = subprocess.run(words, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
