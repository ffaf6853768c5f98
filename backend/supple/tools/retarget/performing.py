"""From plain copies to performances: on their set, with each other, and with their contacts held."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...core.arrays import Bools, Floats, Ints, runs
from ...core.progress import Job, span
from ...geometry.obstacles import Obstacle
from ...geometry.scenery import Scenery
from ...humanoid.parts import SIDES
from ...humanoid.touches import Toucher
from ...posing.timeline import Timeline
from ...rig.clip import CONTACT_PARTS, Contact
from ...rig.rotations import transform_points
from .copying import Copy
from .footholds import follow_set, on_the_set
from .footing import Footing, measure_footing, scenery_round
from .holding import Goals, Holder, hold_contacts
from .puppet import PELVIS, Puppet
from .supports import BEARERS, find_rests, find_seats, find_supports
from .tails import lift_tail
from .touching import Touch, can_touch, read_touch, touch_gaps
from .trespass import find_trespass
from .tuning import MISSED_TOUCH


@dataclass(frozen=True)
class Performance:
    transforms: Floats  # (F, n, 4, 4) of the copy's proxy
    contacts: list[Contact]
    missed: list[Contact]  # the stretches of its touches that were not kept
    footing: Footing
    is_loop: bool
    caught: dict[str, Bools]  # (F,) on which it is left in a partner, by name, or in the set
    ground: Floats  # (F,) how far the set under its feet is above the floor


@dataclass(frozen=True)
class Role:
    """One character's part in a take."""

    copy: Copy
    notes: list[str]
    is_listed: bool  # its contacts were given, so none is to be found


def perform(roles: Mapping[str, Role], obstacles: Sequence[Obstacle], *, holds: bool) -> Job[list[Performance]]:
    """`roles` are by character, and share the first one's floor. Without `holds` they are only measured."""
    first = next(iter(roles.values())).copy
    scenery = scenery_round(first.proxy, first.clip.transforms, obstacles)
    touches = _touches(roles) if holds else {}
    plans, start = {}, 0.0 if scenery.is_bare else 0.2
    for number, (name, role) in enumerate(roles.items()):
        planning = _plan(role, touches.get(name, []), scenery, holds)
        plans[name] = yield from span(planning, start * number / len(roles), start * (number + 1) / len(roles))
    if holds:
        plans = yield from span(_held(roles, plans, scenery), start, 1.0)
    performances = []
    for role, plan in zip(roles.values(), plans.values(), strict=True):
        planted = list(plan.goals.levels.T[: 4 if role.copy.proxy.stance.four_legged else 2] == 0)
        footing = measure_footing(role.copy.proxy, plan.transforms, role.copy.clip.fps, planted, scenery)
        about = footing, plan.is_loop, plan.caught, _ground(role.copy, plan, scenery)
        performances.append(Performance(plan.transforms, plan.contacts, plan.missed, *about))
    return performances


@dataclass(frozen=True)
class _Plan:
    transforms: Floats
    contacts: list[Contact]
    goals: Goals
    is_loop: bool
    missed: list[Contact] = field(default_factory=list)
    caught: dict[str, Bools] = field(default_factory=dict)


def _touches(roles: Mapping[str, Role]) -> dict[str, list[Touch]]:
    """Of each character, as listed or found. Two hands that hold each other are a touch of both."""
    sources = {name: Toucher(role.copy.performer.stance, role.copy.performer.clip) for name, role in roles.items()}
    partners = {name: {other: sources[other] for other in roles if other != name} for name in roles}
    found = {name: [] if roles[name].is_listed else sources[name].touches(partners[name]) for name in roles}
    holds = [(name, each) for name in roles for each in found[name] if each.partner and each.on.startswith("hand")]
    for name, hold in holds:
        found[hold.partner].append(replace(hold, part=hold.on, on=hold.part, partner=name))
    touches = {}
    for name, role in roles.items():
        contacts = _listed(role, list(partners[name])) if role.is_listed else _tidied(found[name], role)
        read = [read_touch(contact, sources[name], partners[name]) for contact in contacts]
        role.notes.extend(
            f"The contact of {each.part} on {each.on} is left out: it needs a hand, frames within the clip, "
            "and skin that the source's hand comes near"
            for each, touch in zip(contacts, read, strict=True)
            if not touch
        )
        proxies = {other: each.copy.proxy for other, each in roles.items()} | {"": role.copy.proxy}
        touches[name] = [touch for touch in read if touch and can_touch(touch.contact, proxies)]
    return touches


def _listed(role: Role, partners: list[str]) -> list[Contact]:
    """Its touches. An only partner is still meant after it has been renamed."""
    touches = [each for each in role.copy.clip.contacts if each.on]
    return [replace(each, partner=partners[0]) if each.partner and len(partners) == 1 else each for each in touches]


def _tidied(touches: list[Contact], role: Role) -> list[Contact]:
    """Joined where they overlap, and without the frames on which their hand bears weight."""
    masks = defaultdict[Contact, Bools](lambda: np.zeros(len(role.copy.clip.transforms), bool))
    for touch in touches:
        masks[replace(touch, first=0, last=0)][touch.frames] = True
    for hold in (touch for touch in touches if touch.partner):  # hands that are led together do not mean to meet
        masks[Contact("hand.L", 0, 0, "hand.R")][hold.frames] = False
    return [
        replace(kind, first=run.start, last=run.stop - 1)
        for kind, mask in masks.items()
        for run in runs(mask & ~role.copy.clip.planted(kind.part))
    ]


def _plan(role: Role, touches: list[Touch], scenery: Scenery, holds: bool) -> Job[_Plan]:
    copy, transforms, contacts = role.copy, role.copy.clip.transforms, list(role.copy.clip.contacts)
    count, leg, is_loop = len(transforms), copy.proxy.stance.leg_length, copy.clip.is_loop
    seats = [] if role.is_listed else find_seats(copy.performer, copy.ground)
    supports = find_supports(copy.performer, copy.ground, contacts + seats)
    if holds and not scenery.is_bare:
        following = follow_set(copy.proxy, transforms, supports, scenery, copy.clip.fps, role.notes)
        transforms, supports = yield from following
        if not role.is_listed:
            rests = find_rests(copy.performer, copy.ground, contacts + [touch.contact for touch in touches])
            rests = on_the_set(Puppet(copy.proxy, transforms, copy.clip.fps), rests, scenery)
            supports += [replace(each, level=0.0) for each in find_supports(copy.performer, copy.ground, rests)]
            contacts += rests
        if is_loop and np.abs(_travel(transforms) - _travel(copy.clip.transforms))[2, 3] > 0.02 * leg:
            role.notes.append("The set is not level at the clip's two ends, so the result is no loop")
            is_loop = False
    elif not role.is_listed:  # how high a chair is, only a set can say
        supports = [each for each in supports if each.joint != PELVIS or not each.level]
    levels = np.full((count, len(BEARERS)), np.nan)
    for support in supports:
        levels[support.frames, list(BEARERS).index(support.joint)] = support.level * leg
    if not role.is_listed:
        contacts += [seat for seat in seats if np.isfinite(levels[seat.first, -1])]
        contacts += [touch.contact for touch in touches]
        contacts.sort(key=lambda contact: (contact.first, CONTACT_PARTS.index(contact.part)))
    trespass, caught = np.zeros(count, bool), {}
    if holds and not scenery.is_bare:
        puppet = Puppet(copy.proxy, transforms, copy.clip.fps)
        caught[""] = find_trespass(puppet, np.isfinite(levels[:, -1]), scenery)
        trespass = puppet.timeline.widen(caught[""])
        if not scenery.meets(leg * puppet.pivots[:, PELVIS], 3 * leg).any():
            role.notes.append("The clip never comes near the set: move the set, or set Path to From the Character")
    return _Plan(transforms, contacts, Goals(levels, touches, trespass), is_loop, caught=caught)


def _ground(copy: Copy, plan: _Plan, scenery: Scenery) -> Floats:
    """As `Performance` has it: between its planted feet's, from one step to the next."""
    feet, is_down = [copy.proxy.part(f"foot.{side}") for side in SIDES], np.isfinite(plan.goals.levels[:, :2])
    if scenery.is_bare or not len(frames := np.flatnonzero(is_down.any(1))):
        return np.zeros(len(is_down))
    heights = scenery.ground(transform_points(plan.transforms[:, feet], copy.proxy.tree.heads[feet])) - scenery.floor
    return np.interp(np.arange(len(is_down)), frames, (heights * is_down).sum(1)[frames] / is_down.sum(1)[frames])


def _held(roles: Mapping[str, Role], plans: Mapping[str, _Plan], scenery: Scenery) -> Job[dict[str, _Plan]]:
    count = max(len(plan.transforms) for plan in plans.values())
    is_loop = all(plan.is_loop and len(plan.transforms) == count for plan in plans.values())
    # A cycle is solved between two copies of itself, so that contacts carry across its seam.
    laps, frames = np.divmod(np.arange(3 * count - 2), count - 1) if is_loop else (np.ones(count), np.arange(count))
    holders = {name: _holder(roles[name].copy, plan, frames, laps - 1, scenery) for name, plan in plans.items()}
    yield from span(hold_contacts(holders, is_on_a_set=not scenery.is_bare), 0.0, 0.95)
    held, puppets = {}, {name: holder.puppet for name, holder in holders.items()}
    for name, plan in plans.items():
        copy, kept = roles[name].copy, np.arange(len(plan.transforms)) + is_loop * (count - 1)
        posed = holders[name].result()[kept]
        if is_loop:
            posed[-1] = posed[0] + _travel(plan.transforms)
        timeline = Timeline(len(posed) - is_loop, copy.clip.fps, is_loop)
        posed = yield from span(lift_tail(copy.proxy, posed, scenery, timeline), 0.95, 0.95)
        missed = _missed(holders[name].goals.touches, puppets | {"": puppets[name]}, kept)
        caught = {
            other: mask[kept] | plan.caught.get(other, False) for other, mask in holders[name].caught(puppets).items()
        }
        held[name] = replace(plan, transforms=posed, is_loop=is_loop, missed=missed, caught=caught)
    return held


def _holder(copy: Copy, plan: _Plan, frames: Ints, laps: Floats, scenery: Scenery) -> Holder:
    """On some of the plan's frames, each moved on by so many laps. The last holds, if a partner's clip is longer."""
    frames = np.minimum(frames, len(plan.transforms) - 1)
    transforms = plan.transforms[frames] + laps[:, None, None, None] * _travel(plan.transforms)
    return Holder(copy.proxy, transforms, plan.goals.repeated(frames), scenery, copy.clip.fps)


def _travel(transforms: Floats) -> Floats:
    """(4, 4) to add to a loop's transforms for one more lap."""
    travel = np.zeros((4, 4))
    travel[:3, 3] = transforms[-1, 0, :3, 3] - transforms[0, 0, :3, 3]
    return travel


def _missed(touches: Sequence[Touch], puppets: Mapping[str, Puppet], kept: Ints) -> list[Contact]:
    missed = []
    for touch in touches:
        is_apart = touch_gaps(touch, puppets[""], puppets[touch.contact.partner]) > MISSED_TOUCH
        stretches = runs(np.isin(kept, touch.frames[is_apart]))
        missed += [replace(touch.contact, first=run.start, last=run.stop - 1) for run in stretches]
    return missed
