"""Long work is a generator that yields `Progress` and returns its result, so that a caller can draw or cancel it."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

Result = TypeVar("Result")


@dataclass(frozen=True)
class Progress:
    fraction: float  # 0 to 1
    stage: str
    is_endless: bool = False  # it goes on until the user stops it


Job: TypeAlias = Generator[Progress, None, Result]


def finish(job: Job[Result]) -> Result:
    """Run a job to its end."""
    while True:
        try:
            next(job)
        except StopIteration as end:
            result: Result = end.value
            return result


def span(job: Job[Result], start: float, stop: float) -> Job[Result]:
    """Run `job` as the part of a larger one that lies between two fractions."""
    try:
        while True:
            try:
                step = next(job)
            except StopIteration as end:
                result: Result = end.value
                return result
            yield Progress(start + (stop - start) * step.fraction, step.stage)
    finally:
        job.close()
