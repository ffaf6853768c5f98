"""Leading Blender's exporters to a character's clips, each with its shape keys, and past what is no clip."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

import bpy
from bpy.types import Object

from ..blender.actions import Assignment, channelbag, playing_strips, rig_slot, stash, unstash
from ..blender.meshes import added_keys
from ..read.characters import HUMANOID
from ..results.clips import clips_of
from ..results.ownership import animation_owners, held_actions
from ..results.playing import keys_beside
from .sources import ORIGIN


def export_gltf(path: Path, rig: Object | None, all_clips: bool) -> None:
    playing = rig and Assignment.of(rig).action
    is_nla = rig and not playing and playing_strips(rig)
    with _clips_stashed(rig) if rig and all_clips else nullcontext():
        bpy.ops.export_scene.gltf(
            filepath=str(path),
            use_renderable=True,
            use_active_scene=True,
            export_all_influences=True,
            export_attributes=not rig,
            use_mesh_vertices=not rig,
            export_animation_mode="ACTIONS" if all_clips else "SCENE" if is_nla else "ACTIVE_ACTIONS",
            export_anim_slide_to_zero=bool(rig),  # glTF plays from 0, so a later loop would hold its first pose
            export_anim_single_armature=False,
            export_anim_scene_split_object=False,
            export_nla_strips_merged_animation_name=playing.name if playing else "Animation",
        )


def export_fbx(path: Path, rig: Object | None, all_clips: bool) -> None:
    before = {owner: Assignment.of(owner) for owner in (animation_owners(rig) if rig else ())}
    clips = bpy.data.actions if rig and all_clips else ()
    beside = {clip: {keys: keys_beside(keys, rig, clip) for keys in list(before)[1:]} for clip in clips}

    def follow(*_: object) -> None:
        # The exporter steps the rig through its actions, and would leave the meshes on one of them.
        for keys, assignment in beside.get(Assignment.of(rig).action, {}).items() if rig else ():
            if assignment != Assignment.of(keys):
                assignment.apply(keys)
                for key in added_keys(keys):
                    key.value = 0.0

    bpy.app.handlers.frame_change_pre.append(follow)
    scene, playing = bpy.context.scene, rig and Assignment.of(rig).action
    name, scene.name = scene.name, playing.name if playing else scene.name  # which a single take is named after
    try:
        with _sources_hidden(), _humanoid_tables_hidden():
            bpy.ops.export_scene.fbx(
                filepath=str(path),
                use_visible=not rig or rig.visible_get(),
                use_mesh_modifiers=False,  # applying them would drop the shape keys
                add_leaf_bones=False,
                bake_anim_use_nla_strips=False,
                bake_anim_use_all_actions=all_clips,
                bake_anim_simplify_factor=0.0,
            )
    finally:
        scene.name = name
        bpy.app.handlers.frame_change_pre.remove(follow)
        for owner, assignment in before.items():
            assignment.apply(owner)


@contextmanager
def _clips_stashed(rig: Object) -> Iterator[None]:
    """The glTF exporter takes an object's clips from its tracks."""
    held = {action for obj in bpy.data.objects for action in held_actions(obj)}
    with ExitStack() as undo:
        for clip in clips_of(rig):
            if clip not in held and not clip.get(ORIGIN):
                stash(rig, clip, rig_slot(clip, rig))
                undo.callback(unstash, rig, clip)
        yield


@contextmanager
def _sources_hidden() -> Iterator[None]:
    """The FBX exporter takes every action, unless it has a curve that leads nowhere."""
    with ExitStack() as undo:
        for action in (action for action in bpy.data.actions if action.get(ORIGIN)):
            for curves in (channelbag(action, slot).fcurves for slot in action.slots):
                undo.callback(curves.remove, curves.new("nowhere"))
        yield


@contextmanager
def _humanoid_tables_hidden() -> Iterator[None]:
    """The FBX exporter always writes an armature's own properties, and a table as text that cannot be read again."""
    with ExitStack() as undo:
        for data in (data for data in bpy.data.armatures if data.get(HUMANOID) is not None and data.is_editable):
            undo.callback(data.__setitem__, HUMANOID, dict(data[HUMANOID]))
            del data[HUMANOID]
        yield
