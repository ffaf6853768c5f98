"""What all the clips of one run of Polish have in common."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from bpy.types import Object

from supple.core.arrays import Floats
from supple.core.progress import Job, span
from supple.geometry.obstacles import Obstacle

from ...blender.objects import ObjectRef, check_editable, check_posed
from ...blender.properties import read_settings
from ...chains.leaving import SWAY, leave_to_sway
from ...flesh.give import DentPlan, plan_dents
from ...flesh.keys import check_bakeable
from ...read.characters import Binding, read_character
from ...read.playback import Playback, Replays
from ...read.surroundings import read_set
from ...results import key_pool
from ...results.reading import read_stack, source_stack
from ...results.stack import ORIGINAL, Stack, Stage, shifted
from ..jiggle.jobs import JIGGLE
from ..jiggle.settings import BakeSettings
from ..retarget.settings import ClipSettings
from ..retarget.takes import FIRST_FRAME
from ..untangle.freeing import UNTANGLE, planned_stage
from ..untangle.jobs import read_unfixed
from ..untangle.settings import FixSettings
from .drafts import Draft
from .recalls import Recalls
from .settings import PolishSettings, wanted_give


@dataclass(frozen=True)
class Options:
    """Every stage's settings, as the character stores them."""

    stages: PolishSettings
    retarget: ClipSettings
    untangle: FixSettings
    jiggle: BakeSettings

    @classmethod
    def of(cls, rig: Object, stages: PolishSettings | None = None) -> "Options":
        """A partner has the `stages` of the character that leads. Their Give goes to the first that can hold it."""
        stages = stages or replace(
            read_settings(PolishSettings, rig.supple_polish), give=wanted_give(rig.supple_polish)
        )
        jiggle, clip = read_settings(BakeSettings, rig.supple_jiggle), read_settings(ClipSettings, rig.supple_retarget)
        keys = "SHARED" if jiggle.keys == "SHARED" else "UNIT"  # clips cannot share a key a frame
        return cls(
            stages,
            replace(clip, relax_hands=clip.relax_hands or stages.relax_hands),
            replace(read_settings(FixSettings, rig.supple_untangle), give=stages.give),
            replace(jiggle, keys=keys, give=0.0 if stages.untangle else stages.give),
        )


@dataclass(frozen=True)
class Reused:
    """Shape keys of the character's other clips."""

    names: list[str]
    offsets: Floats  # (K, V, 3), rest space


@dataclass(frozen=True)
class Run:
    """The character is read once for all the clips."""

    binding: Binding
    options: Options
    device: str
    replaced: Collection[str]  # the identities of the results that it makes anew
    jiggle: Reused
    dents: Reused
    obstacles: list[Obstacle]  # its set
    notes: list[str]
    recalls: Recalls = field(default_factory=Recalls)
    _stacks: dict[tuple[str, str], Stack] = field(default_factory=dict, init=False)  # by their origin and name
    _replays: Replays = field(default_factory=Replays, init=False)

    @property
    def rig(self) -> Object:
        return self.binding.rig.get()

    @property
    def sways(self) -> bool:
        return self.options.stages.sway and bool(self.binding.chains)

    def stack(self, draft: Draft) -> Stack:
        """With the draft's stages, and with any edits that the user made to an earlier result."""
        if (clip := (draft.origin, draft.name)) not in self._stacks:
            self._stacks[clip] = self._read_stack(draft)
        stack = self._stacks[clip]
        if draft.origin:
            stack = replace(stack, original=Stage(ORIGINAL, draft.raw), contacts=shifted(draft.contacts, FIRST_FRAME))
        return reduce(Stack.with_stage, draft.stages, stack)

    def anew(self) -> "Run":
        """Which reads the stacks again, as they are by now."""
        return replace(self)

    def _read_stack(self, draft: Draft) -> Stack:
        if not draft.origin:
            return (
                read_unfixed(self.rig, self.options.untangle)[0]
                if self.options.stages.untangle
                else read_stack(self.rig)
            )
        source, action = draft.stages[0].target, draft.stages[0].action
        stack = source_stack(self.rig, draft.name, draft.origin, source.get() if source else None, action)
        return stack.without(lambda stage: stage.tool in (UNTANGLE, SWAY, JIGGLE))

    def playback(self, draft: Draft) -> Playback:
        """Of the clip that Untangle and Jiggle start from."""
        stage = planned_stage(self.options.untangle) if self.options.stages.untangle else Stage(JIGGLE)
        playback = self.stack(draft).playback(stage, remedy="choose a source")
        return replace(playback, is_loop=draft.is_loop, replays=self._replays)

    def freed(self, draft: Draft) -> Playback:
        """Of the clip after all the stages that the draft has, or after Untangle's first pass."""
        playback = replace(self.stack(draft).playback(Stage(JIGGLE)), replays=self._replays)
        return replace(playback, curves=draft.room.curves) if draft.room else playback

    def dent_plan(self, draft: Draft) -> DentPlan | None:
        stages = self.options.stages
        new = [planned_stage(self.options.untangle)] * stages.untangle
        new += [Stage(JIGGLE, give=self.options.jiggle.give)] * stages.jiggle
        return plan_dents(self.stack(draft), *new) if stages.jiggle or stages.give else None


def check_polishable(rig: Object, stages: PolishSettings | None = None) -> None:
    check_editable(rig)
    check_posed(rig)
    if (stages := stages or Options.of(rig).stages).jiggle or stages.give:
        check_bakeable(rig)


def start_run(
    ref: ObjectRef, options: Options, device: str, replaced: Collection[str], kept: Sequence[Stage] = ()
) -> Job[Run]:
    """`kept` are the stages that its one clip has already."""
    binding = yield from read_character(ref, needs_skin=options.stages.untangle or options.stages.jiggle)
    obstacles = yield from span(read_set(ref, notes := list[str]()), 1.0, 1.0)
    binding = yield from span(leave_to_sway(binding, [*kept, *[Stage(SWAY)] * options.stages.sway], notes), 1.0, 1.0)
    groups, is_bones = (key_pool.JIGGLE_GROUP, key_pool.DENT_GROUP), options.jiggle.flesh == "BONES"
    names = ([] if is_bones else key_pool.reusable_keys(ref.get(), replaced, group) for group in groups)
    jiggle, dents = (Reused(each, key_pool.read_keys(binding, each)) for each in names)
    return Run(binding, options, device, replaced, jiggle, dents, obstacles, notes)
