"""Flags for the backend's settings, and the way back."""

import argparse
from collections.abc import Collection
from dataclasses import replace
from typing import Any, NoReturn

from supple.errors import SuppleError
from supple.settings import Settings

from ..properties import ToolSettings


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SuppleError(f"{message}: see `{self.prog} --help`")


def flag(name: str) -> str:
    return f"--{name.replace('_', '-').lower()}"


def add_settings(parser: argparse.ArgumentParser, settings: type[Settings], skipped: Collection[str] = ()) -> None:
    for name, declared in settings.declared().items():
        if name in skipped:
            continue
        options: dict[str, Any] = {"type": type(declared.default)}
        if declared.choices:
            choices = ",".join(flag(choice)[2:] for choice in declared.choices)
            options = {"type": lambda word: word.upper().replace("-", "_"), "metavar": f"{{{choices}}}"}
        elif isinstance(declared.default, bool):
            options = {"action": argparse.BooleanOptionalAction}
        parser.add_argument(flag(name), help=declared.description.replace("%", "%%"), **options)


def override(settings: ToolSettings, arguments: argparse.Namespace) -> ToolSettings:
    """The settings, with those that were given as flags replaced."""
    given = {name: getattr(arguments, name, None) for name in settings.declared()}
    return replace(settings, **{name: value for name, value in given.items() if value is not None})


def frame_range(text: str) -> tuple[int, int]:
    try:
        first, last = text.split(":")
        return int(first), int(last)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not FIRST:LAST") from None
