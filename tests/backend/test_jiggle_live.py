"""Jiggle frame by frame, against its bake."""

from unittest import mock

import numpy as np
import pytest

from supple import JiggleSettings, Obstacle, bake_jiggle, finish
from supple.rig.looks import carry_change
from supple.rig.rotations import rigid_transforms
from supple.tools.jiggle.body import prepare_flesh
from supple.tools.jiggle.live import JigglePlayer
from supple.tools.jiggle.simulate import Simulation
from tests.shapes import carried, grub, offsets_of, relative_rms, shake

GRUB = grub()
WALL = Obstacle("Wall", np.array([[0, 1, 2]]), np.array([[[0.09, -4, -1], [0.09, 4, -1], [0.09, 0, 5]]]))


def play(device, motion, settings=None, obstacles=()):
    body = finish(prepare_flesh(GRUB, None, device))
    player = JigglePlayer(GRUB, body, motion, settings or JiggleSettings(), obstacles)
    finish(player.start())
    return player


def bake(device, motion, obstacles=(), **settings):
    settings = JiggleSettings(keys="PER_FRAME", **settings)
    return offsets_of(finish(bake_jiggle(GRUB, motion, settings, obstacles=obstacles, device=device.type)))


@pytest.mark.parametrize("settings", [{"amount": 1.5}, {"loop": True}, {"pre_roll": 4, "preset": "FAT"}])
def test_frames_in_any_order_equal_the_bake(settings, device):
    motion = shake(GRUB, 14)
    baked, player = bake(device, motion, **settings), play(device, motion, JiggleSettings(**settings))
    for frame in (3, 8, 2, 9, 0):
        next(player.reach(frame), None)  # dropped half way
        finish(player.reach(frame))
        shown = player.offsets(frame, motion.transforms[frame + settings.get("pre_roll", 0)])
        assert np.abs(shown - baked[frame]).max() < 1e-4 * np.abs(baked).max()


def test_only_the_frames_up_to_the_one_asked_for_are_simulated_and_only_once(device):
    player = play(device, shake(GRUB))
    with mock.patch.object(Simulation, "_step", autospec=True, side_effect=Simulation._step) as step:
        for frame, simulated in ((5, 5), (2, 5), (5, 5), (6.5, 7)):
            finish(player.reach(frame))
            assert step.call_count == simulated


def test_a_follower_swings_as_the_bake_does_however_uneven_its_steps(device):
    def pose(seconds):
        return carried(GRUB, np.outer(0.1 * np.sin(np.pi * np.clip(seconds, 0, 1)) ** 4, [1, 0, 0]), 60.0)

    baked = bake(device, motion := pose(np.arange(61) / 60))
    follower = play(device, motion).follower(0, motion.transforms[0])
    times = np.cumsum(np.random.default_rng(0).uniform(0.004, 0.04, 130))
    steps = zip(pose(times).transforms, np.diff(times, prepend=0), strict=True)
    shown = np.array([follower.advance(*step) for step in steps])
    late = np.rint(60 * (times[times < 1] - 0.04)).astype(int).clip(0)  # the lag of its smoothing
    assert relative_rms(shown[times < 1], baked[late]) < 0.35
    assert np.abs(shown[-1]).max() < 0.01 * np.abs(shown).max()


def test_a_follower_stays_bounded_after_a_teleport_and_keeps_off_a_collider(device):
    still = carried(GRUB, np.zeros((3, 3)))
    follower = play(device, still, obstacles=[WALL]).follower(0, still.transforms[0])
    shown = [follower.advance(still.transforms[0], 0.05) for _ in range(4)]
    assert (GRUB.vertices + shown[-1])[:, 0].max() == pytest.approx(0.09, abs=0.004)
    far = carried(GRUB, np.array([[-1000.0, 0, 0]])).transforms[0]
    assert max(np.abs(follower.advance(far, 0.02)).max() for _ in range(15)) < 0.1 * GRUB.size


def test_a_change_to_a_bone_is_carried_onto_another_pose():
    def bent(*angles):
        turns = [np.array([[1, 0, 0], [0, np.cos(a), -np.sin(a)], [0, np.sin(a), np.cos(a)]]) for a in angles]
        own = rigid_transforms(np.array(turns), GRUB.skeleton.heads, GRUB.skeleton.heads)
        return np.array([np.linalg.multi_dot([np.eye(4), *own[: bone + 1]]) for bone in range(5)])

    found = carry_change(GRUB.skeleton, bent(0.5, 0.2, 0, 0.1, 0), bent(0.1, 0, 0.3, 0, 0), bent(0.1, 0, 0.7, 0, 0))
    assert np.allclose(found, bent(0.5, 0.2, 0.4, 0.1, 0))
