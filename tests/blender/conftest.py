import bpy
import pytest

import supple_addon


@pytest.fixture(autouse=True)
def addon():
    """An empty scene and a freshly enabled add-on."""
    bpy.ops.wm.read_homefile(use_empty=True)
    supple_addon.register()
    yield
    supple_addon.unregister()


@pytest.fixture
def rig():
    from .scenes import add_grub, add_wriggle

    rig = add_grub()
    add_wriggle(rig)
    return rig
