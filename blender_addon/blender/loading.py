"""Loading torch, saying why if it does not load, and leaving the cores to it."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec

import bpy
from threadpoolctl import ThreadpoolController

from supple.core.errors import SuppleError

from .layout import SidebarPanel, draw_message

_OLD_RUNTIME = 1114  # Windows' error for a DLL that fails as it starts
_REINSTALL = "install the Supple zip for your system and this Blender, and restart Blender"
_NO_MEMORY = "Supple ran out of memory: close other programs, cut the clip into parts, or use a lighter mesh"
failure = ""  # as of the last look


def look_for_torch() -> None:
    """Without the seconds that importing it takes."""
    global failure
    spec, failure = find_spec("torch"), ""
    if not spec:
        failure = f"torch is not installed in this Blender: {_REINSTALL}"
    elif not spec.origin:  # Blender takes back the files of a wheel that it cannot unpack, but not the folders
        failure = (
            f"torch was not unpacked into {next(iter(spec.submodule_search_locations))!r}, as happens when the disk is "
            f"full or a path passes Windows' 260 letters: make room or shorten the path, {_REINSTALL}"
        )


def import_torch() -> None:
    global failure
    look_for_torch()
    try:
        if not failure and not sys.modules.get("torch"):
            with _without_collections():
                import_module("torch")
    except Exception as error:  # whatever a half-unpacked or unfit library raises
        is_too_new = getattr(error, "winerror", None) == _OLD_RUNTIME
        hint = ". From 2.9 it needs a newer C++ runtime than Blender 4.5 has" * is_too_new
        failure = f"torch does not load in this Blender ({type(error).__name__}: {error}){hint}: {_REINSTALL}"
    if failure:
        raise SuppleError(failure)


@contextmanager
def _without_collections() -> Iterator[None]:
    """Importing makes many objects and no garbage, and to search them for it again and again takes a fifth longer."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
        if bpy.app.background:  # not in a window, where other add-ons' objects would be kept for good too
            gc.freeze()
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _explaining_torch() -> Iterator[None]:
    """Any of the backend's modules may be the first to import it."""
    try:
        yield
    except (ImportError, OSError, AttributeError):
        import_torch()
        raise


@contextmanager
def computing() -> Iterator[None]:
    """Round every stretch of a job. numpy's threads would spin between its small products, on the cores that we use."""
    try:
        with _explaining_torch(), _blas_pools().limit(limits=1):
            yield
    except MemoryError as error:
        raise SuppleError(_NO_MEMORY) from error


@cache
def _blas_pools() -> ThreadpoolController:
    """numpy's and scipy's. One that runs on OpenMP is torch's, or shares torch's threads."""
    import_module("scipy.linalg")
    return ThreadpoolController().select(threading_layer="pthreads")


class SUPPLE_PT_torch(SidebarPanel):
    bl_label = "Supple Cannot Run"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool(failure)

    def draw(self, context: bpy.types.Context) -> None:
        draw_message(self.layout, context, failure, "ERROR")
