"""Learned fields on disk. Each is named by the hash of its character, so a changed character finds none."""

import os
from pathlib import Path

import bpy

from ..scene.colliders import Collider
from ..scene.disk import whole_file


def field_path(collider: Collider) -> Path:
    from supple.untangle.body import body_fingerprint

    return _folder() / f"{body_fingerprint(collider.character, collider.excluded)[:32]}.safetensors"


def read_field(collider: Collider) -> bytes | None:
    try:
        return field_path(collider).read_bytes()
    except OSError:
        return None


def write_field(collider: Collider, data: bytes) -> None:
    with whole_file(field_path(collider)) as partial:
        partial.write_bytes(data)


def _folder() -> Path:
    addon = __package__.rpartition(".")[0]
    if chosen := os.environ.get("SUPPLE_CACHE"):
        return Path(chosen)
    if addon.startswith("bl_ext."):
        return Path(bpy.utils.extension_path_user(addon, path="fields"))
    return Path(bpy.utils.user_resource("DATAFILES", path="supple/fields"))
