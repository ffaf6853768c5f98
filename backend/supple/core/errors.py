"""The one exception that Supple raises on purpose."""


class SuppleError(Exception):
    """Input that Supple cannot work with. The message is one line that names the object, the cause and the remedy."""
