"""The live preview: a character is posed after its source, as by hand, whenever that moves. Nothing is keyed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import bpy
import numpy as np
from bpy.types import Depsgraph, Object, Scene

from supple.core.arrays import Floats
from supple.core.errors import SuppleError
from supple.core.progress import Job, span
from supple.released import Character
from supple.tools.retarget.mapping import updated_links

from ...blender.actions import Values, write_values
from ...blender.objects import ObjectRef
from ...blender.properties import read_settings
from ...blender.runner import Report, load_torch
from ...blender.sampling import Reader, pose_reader
from ...read.clips import read_standing
from ...read.joints import joint_empties, joint_name, joint_reader
from ...write.posing import pose_now, read_pose
from .settings import ClipSettings, stored_links
from .takes import read_performer

if TYPE_CHECKING:
    from supple.tools.retarget.online import OnlineRetarget

_LONGEST_STEP = 4  # frames that playback may drop before it counts as a jump


@dataclass
class _Preview:
    source: ObjectRef
    rig: ObjectRef
    scene: int  # its session id, for Supple's own scratch scenes call the handlers too
    performer: Character
    online: "OnlineRetarget"
    driven: list[str]
    earlier_pose: Values
    seen: Floats | None = None
    frame: float = np.nan
    is_busy: bool = False

    def follow(self, scene: Scene, depsgraph: Depsgraph) -> None:
        pose, step = self._reader()(depsgraph), scene.frame_current_final - self.frame
        if step == 0 and np.array_equal(pose, self.seen):
            return
        if not 0 < step <= _LONGEST_STEP:
            self.online.reset()
        self.seen, self.frame = pose, scene.frame_current_final
        pose_now(self.rig.get(), self.driven, self.online.step(pose))

    def _reader(self) -> Reader:
        source, skeleton = self.source.get(), self.performer.skeleton
        if source.type != "ARMATURE":
            return joint_reader(source)
        rows, read = [source.pose.bones.find(name) for name in skeleton.names], pose_reader(source)
        return lambda depsgraph: read(depsgraph)[rows] @ np.linalg.inv(skeleton.rest)


_previews: dict[int, _Preview] = {}  # by the character's session id


def is_previewing(rig: Object) -> bool:
    return rig.session_uid in _previews


def preview_job(source: ObjectRef, ref: ObjectRef) -> Job[Report]:
    performer = yield from span(read_performer(source), 0.0, 0.3)
    character = yield from span(read_standing(ref), 0.3, 0.8)
    yield from span(load_torch(), 0.8, 0.8)
    from supple.tools.retarget.online import OnlineRetarget

    rig, scene, names = ref.get(), bpy.context.scene, [*map(joint_name, joint_empties(source.get()))]
    links = updated_links(stored_links(rig), performer, character, None)
    online = OnlineRetarget(
        names or performer, character, read_settings(ClipSettings, rig.supple_retarget), links=links
    )
    driven = [character.skeleton.names[bone] for bone in online.bones]
    _previews[ref.session_uid] = _Preview(source, ref, scene.session_uid, performer, online, driven, read_pose(rig))
    follow_sources(scene, bpy.context.evaluated_depsgraph_get())
    return Report(f"{rig.name!r} follows {source.name!r}. Feet are planted only by Retarget")


def stop_preview(rig: Object) -> None:
    if preview := _previews.pop(rig.session_uid, None):
        write_values(rig, preview.earlier_pose)
        rig.update_tag(refresh={"TIME"})


@bpy.app.handlers.persistent
def stop_previews(*_: object) -> None:
    for obj in bpy.data.objects if _previews else ():
        stop_preview(obj)
    _previews.clear()


@bpy.app.handlers.persistent
def follow_sources(scene: Scene, depsgraph: Depsgraph) -> None:
    for key, preview in list(_previews.items()):
        if preview.is_busy or preview.scene != scene.session_uid or depsgraph.mode != "VIEWPORT":
            continue
        preview.is_busy = True
        try:
            if "EDIT" not in (preview.source.get().mode, preview.rig.get().mode):
                preview.follow(scene, depsgraph)
        except (SuppleError, KeyError, IndexError):  # one of the two, or some of their bones, are gone
            for rig in (obj for obj in bpy.data.objects if obj.session_uid == key):
                stop_preview(rig)
            _previews.pop(key, None)
        finally:
            preview.is_busy = False
