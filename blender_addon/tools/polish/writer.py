"""Putting polished clips into the scene, each in one write."""

from dataclasses import replace
from typing import Any

from supple.baking.sharing import SharedKeys

from ...blender.objects import check_editable
from ...results import key_pool
from ...results.contacts import store_contacts
from ...results.nla_layers import playing_layer
from ...results.removing import remove_stages
from ...results.stack import Stage
from ...results.writing import writing
from ..jiggle.jobs import JIGGLE, bake_warnings, jiggle_stage
from ..jiggle.keys import BakedKeys, Timing, write_jiggle
from ..retarget.takes import FIRST_FRAME
from ..untangle.jobs import held_notes, read_unfixed
from .drafts import Draft
from .stages import Run
from .summary import table_row


class Writer:
    """The first clip with jiggle makes the shared shape keys, and the others use them."""

    def __init__(self, run: Run, shared: SharedKeys | None) -> None:
        self.run, self._shared, self._names = run, shared, list(run.reused)

    @property
    def key_count(self) -> int:
        return len({entry.key.name for entry in key_pool.key_curves(self.run.rig)})

    def write(self, draft: Draft, clip: str, name: str | None = None) -> dict[str, Any]:
        """Returns its row of the summary, in which it is called `clip`."""
        run, rig, options, notes = self.run, self.run.rig, self.run.options, list(draft.notes)
        check_editable(rig)
        stack, baked = run.stack(draft), None
        if not draft.origin and options.stages.untangle:
            notes += held_notes(stack)
            if read_unfixed(rig, options.untangle)[1]:
                notes += remove_stages(rig, playing_layer(rig), lambda _: True)
        if self._shared:
            timing = Timing.of(stack.playback(Stage(JIGGLE)), options.jiggle)
            new = self._shared.offsets[len(self._names) - len(run.reused) :]
            baked = BakedKeys(timing, self._names, new, draft.values, draft.figures["key_error"], every_opposite=True)
            stack = stack.with_stage(jiggle_stage(stack, baked, draft.figures["jiggle"]))
        with writing(replace(stack, name=name, is_named=True) if name else stack, notes) as result:
            if draft.origin:
                store_contacts(result, draft.contacts, FIRST_FRAME, options.retarget.cut)
                result.supple_retargeted.has_polished_hands = options.stages.relax_hands
            if baked:
                self._names = self._names + write_jiggle(run.binding, result, baked, options.jiggle)
                notes += bake_warnings(rig)
        row = {"clip": clip, "action": result.name, "status": "done", "notes": list(dict.fromkeys(notes))}
        return row | table_row(draft.figures)
