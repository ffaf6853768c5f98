"""Retarget in Blender: its settings, jobs, operators and panels."""

import bpy
from bpy.props import PointerProperty
from bpy.types import Object

from ...blender.properties import STORED
from ...results.registry import Feature, Tool, rig_inputs
from . import bone_list, contact_list, operators, panel, partner_list, preview, root_bone, smpl
from .jobs import denoise_job, rerun_job, retarget_inputs
from .settings import SuppleBoneLink, SuppleRetargetSettings
from .takes import DENOISE, RETARGET

_handlers = bpy.app.handlers
FEATURE = Feature(
    classes=(
        SuppleBoneLink,
        SuppleRetargetSettings,
        *(
            cls
            for module in (operators, panel, bone_list, contact_list, partner_list, root_bone, smpl)
            for cls in module.CLASSES
        ),
    ),
    properties=[(Object, "supple_retarget", PointerProperty(type=SuppleRetargetSettings, **STORED))],
    tools=[
        Tool(
            name=RETARGET,
            label="Retarget",
            suffix="retargeted",
            record="supple_retargeted",
            inputs=retarget_inputs,
            run=rerun_job,
            is_offered=True,
        ),
        Tool(
            name=DENOISE,
            label="Denoise",
            suffix="denoised",
            record="supple_retargeted",
            inputs=lambda rig, _: rig_inputs(rig) | {"Contacts": rig.supple_retarget.contacts},
            run=lambda rig, result, _, device: denoise_job(rig, device, result),
        ),
    ],
    handlers=[
        *((when, preview.follow_sources) for when in (_handlers.depsgraph_update_post, _handlers.frame_change_post)),
        *((when, preview.stop_previews) for when in (_handlers.save_pre, _handlers.load_pre)),
    ],
    before_stages=[preview.stop_previews],
    menus=[
        (bpy.types.TOPBAR_MT_file_import, smpl.draw_import_entry),
        (bpy.types.TOPBAR_MT_file_export, smpl.draw_export_entry),
    ],
)
