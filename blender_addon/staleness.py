"""Whether a bake is stale, cheaply enough to ask on every redraw."""

import time

from bpy.types import Action, Object

from .results.bake_records import is_stale

# Hashing a long clip takes a while, so an answer stands for many times as long as it took to find.
_LEAST_SECONDS, _TIMES_THE_COST = 0.5, 50

_answers: dict[int, tuple[float, bool]] = {}  # by the bake's session id: when it expires, and the answer


def looks_stale(bake: Action, rig: Object) -> bool:
    started = time.monotonic()
    expires, answer = _answers.get(bake.session_uid, (0.0, False))
    if started >= expires:
        answer = is_stale(bake, rig)
        _answers[bake.session_uid] = (
            started + max(_LEAST_SECONDS, _TIMES_THE_COST * (time.monotonic() - started)),
            answer,
        )
    return answer
