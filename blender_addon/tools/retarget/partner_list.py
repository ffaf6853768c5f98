"""The list of a character's partners."""

from typing import Any

import bpy
from bpy.props import EnumProperty

from ...blender.layout import CharacterPanel, draw_message
from ...blender.objects import rig_of, selected_rig
from ...blender.runner import Report, SuppleOperator
from ...read.surroundings import add_partner, company_of


class SUPPLE_UL_partners(bpy.types.UIList):
    def draw_item(
        self,
        context: bpy.types.Context,
        layout: bpy.types.UILayout,
        data: Any,
        item: Any,
        icon: int,
        active_data: Any,
        active_property: str,
    ) -> None:
        layout.use_property_split = False
        row = layout.row(align=True)
        row.prop(item, "rig", text="")
        if item.rig:
            row.prop(item.rig.supple_retarget, "source", text="", placeholder="Its source")


class SUPPLE_OT_edit_partners(SuppleOperator):
    """Add the other selected characters as partners, or an empty row; or remove the selected row"""

    bl_idname = "supple.edit_partners"
    bl_label = "Edit Partners"

    change: EnumProperty(
        name="Change",
        description="What to do",
        items=[("ADD", "Add", "Add the other selected characters"), ("REMOVE", "Remove", "Remove the selected row")],
    )

    def run(self, context: bpy.types.Context) -> Report:
        rig = selected_rig(context)
        chosen = rig.supple_surroundings
        if self.change == "ADD":
            others = {rig_of(obj) for obj in context.view_layer.objects.selected} - {None, *company_of(rig)}
            for other in sorted(others, key=lambda other: other.name) or [None]:
                add_partner(rig, other)
        else:
            chosen.partners.remove(chosen.active_partner)
        chosen.active_partner = max(0, len(chosen.partners) - 1)
        return Report("Retarget and Polish solve a character and its partners together")


class SUPPLE_PT_partners(CharacterPanel):
    bl_label = "Partners"
    bl_parent_id = "SUPPLE_PT_retarget"
    bl_options = {"DEFAULT_CLOSED"}

    def draw_character(self, context: bpy.types.Context, rig: bpy.types.Object) -> None:
        chosen, first = rig.supple_surroundings, company_of(rig)[0]
        if first != rig:
            draw_message(self.layout, context, f"It is in the list of {first.name!r}")
        self.layout.template_list("SUPPLE_UL_partners", "", chosen, "partners", chosen, "active_partner", rows=2)
        self.layout.row(align=True).operator_enum("supple.edit_partners", "change")


CLASSES = (SUPPLE_UL_partners, SUPPLE_OT_edit_partners, SUPPLE_PT_partners)
