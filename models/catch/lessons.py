"""What the scripted expert does in the practice scenes, from where clumsy hands get to."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from supple.core.arrays import UP, Ints, unit
from supple.core.progress import finish
from supple.tools.catch.moves import KEYS, MOVES, Hand, Plan
from supple.tools.catch.reacting import react, resting
from supple.tools.catch.script import plan_by_script
from supple.tools.catch.tasks import FIRST_DECISION, LAST_STEP
from supple.tools.catch.watching import Sight

from .scenes import Scenes

HANDS = 8  # on each scene
Arrays = TypeVar("Arrays", Hand, Plan, Sight)


@dataclass(frozen=True)
class Batch:
    moves: Ints
    sights: Sight
    hands: Hand
    plans: Plan


class Lessons:
    """Of one task. The arrays are (decisions, scenes, HANDS, ...)."""

    def __init__(self, scenes: Scenes, random: np.random.Generator) -> None:
        self._scenes, shape = scenes, (len(scenes.hands), HANDS)
        hands, plans = list[Hand](), list[Plan]()
        clumsiness = random.exponential(0.015, (*shape, 1, 1))

        def decide(step: int, hand: Hand) -> Plan:
            plan = plan_by_script(scenes.task.move, scenes.goal_path(step), hand)
            hands.append(hand)
            plans.append(plan)
            astray = clumsiness * random.standard_normal((*shape, 1, 3)) * np.linspace(0.4, 1, KEYS)[:, None]
            # A hand that is done learns nothing more, so most are held back.
            is_let = random.random((*shape, 1)) < (0.5 if scenes.task.move.retreat else 0.03)
            return replace(plan, places=plan.places + astray, has_acted=plan.has_acted & is_let)

        places = scenes.hands[:, None] + random.normal(0, 0.04, (*shape, 3))
        facings = unit(random.standard_normal((*shape, 3)) * (random.random((*shape, 1)) < 0.4) - 0.5 * UP)
        finish(react(resting(places, facings, scenes.speeds[:, None]), decide, FIRST_DECISION, LAST_STEP))
        self._hands, self._plans = _joined(hands, np.stack), _joined(plans, np.stack)

    def draw(self, count: int, random: np.random.Generator) -> Batch:
        decisions, which = (random.integers(size, size=count) for size in self._hands.speed.shape[:2])
        return Batch(
            np.full(count, list(MOVES).index(self._scenes.task.move.name)),
            self._scenes.sights(which, FIRST_DECISION + KEYS * decisions, random),
            Hand(*(values[decisions, which] for values in vars(self._hands).values())),
            Plan(*(values[decisions, which] for values in vars(self._plans).values())),
        )


def mixed(batches: list[Batch]) -> Batch:
    return Batch(
        np.concatenate([batch.moves for batch in batches]),
        _joined([batch.sights for batch in batches], np.concatenate),
        _joined([batch.hands for batch in batches], np.concatenate),
        _joined([batch.plans for batch in batches], np.concatenate),
    )


def _joined(items: list[Arrays], join: Callable[[Any], Any]) -> Arrays:
    return type(items[0])(*map(join, zip(*(vars(item).values() for item in items), strict=True)))
