"""The one exception that Supple raises on purpose, and how its messages name a remedy."""

import re

_FOR_THE_COMMAND = re.compile(r" \((?:[^()]* )?--[a-z][^()]*\)")


class SuppleError(Exception):
    """Input that Supple cannot work with. The message is one line that names the object, the cause and the remedy."""


def without_flags(message: str) -> str:
    """For the window. An error or a note names the panel's control, and after it the command's flag in brackets."""
    return _FOR_THE_COMMAND.sub("", message)
