import bpy
import pytest

import supple_addon


@pytest.fixture(autouse=True)
def addon(monkeypatch, tmp_path):
    """An empty scene, an empty cache and a freshly enabled add-on."""
    monkeypatch.setenv("SUPPLE_CACHE", str(tmp_path / "cache"))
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
