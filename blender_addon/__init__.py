"""Supple's Blender add-on. Enabling it imports no torch; the first job does."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

import supple


def _parts() -> ModuleType:
    """The add-on proper; or a plea to restart, when an upgrade has left the old backend in memory."""
    built_with = Path(__file__).with_name("backend_version.txt")
    is_current = not built_with.exists() or built_with.read_text().strip() == supple.__version__
    return import_module(".registration" if is_current else ".restart", __package__)


_registered: list[ModuleType] = []


def register() -> None:
    _registered.append(_parts())
    _registered[-1].register()


def unregister() -> None:
    _registered.pop().unregister()
