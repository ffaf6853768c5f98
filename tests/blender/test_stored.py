"""What users saved with a release. These files are never made again."""

from pathlib import Path

import bpy
import numpy as np

from supple_addon.retarget.settings import stored_links
from supple_addon.scene.bake_records import is_stale, was_edited
from supple_addon.scene.files import open_file
from supple_addon.scene.retargets import edited_contacts

from .scenes import select, skin_points


def test_version_1_opens_whole():
    open_file(Path(__file__).parent / "stored" / "version1.blend")
    grub, target = bpy.data.objects["Grub"], bpy.data.objects["Target"]
    assert (grub.supple_jiggle.preset, grub.supple_jiggle.amount, grub.supple_jiggle.keys) == ("FAT", 1.5, "UNIT")
    assert not is_stale(grub.animation_data.action, grub)
    assert not was_edited(grub.animation_data.action)
    baked = skin_points(grub)
    bpy.ops.supple.remove_jiggle()
    assert np.abs(baked - skin_points(grub)).max() > 0.005

    settings = target.supple_retarget
    assert (settings.source.name, settings.arm_spacing, settings.placement) == ("Source", 10, "CHARACTER")
    assert stored_links(target)[0].offset == (0.125, 0, 0)
    assert edited_contacts(target.animation_data.action)
    select(target)
    bpy.ops.supple.remove_retarget()
    assert sorted(bpy.data.actions.keys()) == ["Hop", "Wriggle"]
    assert not bpy.data.shape_keys
