"""Curves that are not yet written must play as Blender will play them."""

from dataclasses import replace

import bpy
import numpy as np
import pytest

from supple import finish
from supple_addon.blender.actions import new_action
from supple_addon.blender.curves import CYCLIC, Curve
from supple_addon.blender.objects import ObjectRef
from supple_addon.read import playback
from supple_addon.read.playback import Playback, Replays, rotation_channel

from .scenes import add_grub

ODDITIES = {
    "plain": lambda rig: None,
    "hinge": lambda rig: setattr(rig.data.bones[2], "use_inherit_rotation", False),
    "own scale": lambda rig: setattr(rig.data.bones[2], "inherit_scale", "NONE"),
    "world location": lambda rig: setattr(rig.data.bones[2], "use_local_location", False),
    "constraint": lambda rig: setattr(rig.pose.bones[2].constraints.new("LIMIT_ROTATION"), "use_limit_x", True),
}


@pytest.mark.parametrize("oddity", ODDITIES)
def test_playback_agrees_with_blender(oddity, monkeypatch):
    rig, random, curves = add_grub(roll=0.7), np.random.default_rng(0), {}
    bpy.ops.object.mode_set(mode="EDIT")
    rig.data.edit_bones[1].use_connect = True
    bpy.ops.object.mode_set(mode="OBJECT")
    rig.location, rig.rotation_euler, rig.scale = (1, 2, 3), (0.3, 0.2, 0.1), (2, 2, 2)
    for bone, mode in zip(rig.pose.bones, ("QUATERNION", "XYZ", "ZXY", "AXIS_ANGLE", "YZX"), strict=True):
        bone.rotation_mode, bone.location = mode, random.normal(0, 0.1, 3)
        for channel in ("location", rotation_channel(bone), "scale"):
            for index in range(channel == "location", len(getattr(bone, channel))):  # one keeps the value that it has
                curves[bone.path_from_id(channel), index] = Curve.linear([1, 5], random.uniform(0.5, 1.5, 2))
    ODDITIES[oddity](rig)
    bpy.context.view_layer.update()
    if oddity == "plain":
        monkeypatch.delattr(playback, "sample")  # it must not need Blender to evaluate
    poses, _ = finish(Playback(ObjectRef.to(rig), "", np.arange(1.0, 6.0), curves).play())
    new_action("Clip", rig, curves).apply(rig)
    for frame, pose in enumerate(poses, 1):
        bpy.context.scene.frame_set(frame)
        assert np.allclose(pose[:-1], [rig.matrix_world @ bone.matrix for bone in rig.pose.bones], atol=1e-4)


def nodding(rig, seed, style=""):
    keys = Curve.linear(np.arange(1, 41), np.random.default_rng(seed).normal(size=40), style=style)
    curves = {(rig.pose.bones[1].path_from_id("location"), 0): keys}
    return Playback(ObjectRef.to(rig), "", np.arange(-3, 50, 0.25), curves)


@pytest.mark.parametrize("style", ["", CYCLIC])
def test_a_few_frames_play_as_they_do_in_the_whole_clip(style):
    whole, some = nodding(add_grub(), 0, style), np.array([0, 16, 41, 80, 172, 211])
    assert np.array_equal(finish(whole.at(some).evaluate(""))[0], finish(whole.evaluate(""))[0][some])


def test_only_the_same_clip_is_replayed():
    first = replace(nodding(rig := add_grub(), 0), replays=Replays())
    played, lifted = finish(first.play()), {rig.pose.bones[0].path_from_id("location"): (0, 0, 1)}
    for change in ({"curves": nodding(rig, 1).curves}, {"frames": first.frames + 1}, {"values": lifted}):
        assert not np.allclose(finish(replace(first, **change).play())[0], played[0])
        assert finish(replace(first, curves=dict(first.curves)).play()) is played
