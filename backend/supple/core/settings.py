"""A setting is declared once, as a dataclass field. The panel, the flag and the reference page follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from .errors import SuppleError

Value = TypeVar("Value", bool, int, float, str)


@dataclass(frozen=True)
class Setting:
    default: bool | int | float | str
    label: str
    description: str
    bounds: tuple[float, float] | None = None
    # Identifier to (label, description). Blender stores a choice by its position, so only ever append.
    choices: Mapping[str, tuple[str, str]] | None = None


def setting(
    default: Value,
    label: str,
    description: str,
    *,
    bounds: tuple[float, float] | None = None,
    choices: Mapping[str, tuple[str, str]] | None = None,
) -> Value:
    """Declare a field of a `Settings` dataclass."""
    return field(default=default, metadata={"setting": Setting(default, label, description, bounds, choices)})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Base of every tool's settings; checks each value against its declaration."""

    @classmethod
    def declared(cls) -> dict[str, Setting]:
        return {entry.name: entry.metadata["setting"] for entry in fields(cls)}

    def __post_init__(self) -> None:
        for name, declared in self.declared().items():
            _check(declared, getattr(self, name))


def _check(declared: Setting, value: Any) -> None:
    if declared.choices is not None and value not in declared.choices:
        raise SuppleError(f"{declared.label} cannot be {value!r}: choose one of {', '.join(declared.choices)}")
    if declared.bounds is not None:
        low, high = declared.bounds
        slack = 1e-6  # Blender keeps properties in single precision
        if not low - slack <= value <= high + slack:
            raise SuppleError(f"{declared.label} cannot be {value}: use a value from {low:g} to {high:g}")
