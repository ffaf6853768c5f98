"""Writing a file whole or not at all, and keeping Blender's readers and writers quiet."""

import io
import os
import re
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

from supple.core.errors import SuppleError


def safe_name(name: str) -> str:
    """For a file, on any system."""
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]|^\.', "_", name)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only once it is complete."""
    # Named after its target, so that what a killed run has left is taken over by the next.
    partial = path.absolute().with_name(f".{zlib.crc32(os.fsencode(path.name)):08x}.partial{path.suffix.lower()}")
    try:
        partial.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        partial.replace(path)
    except (OSError, RuntimeError) as error:
        pass_on_interrupt(error)
        raise SuppleError(
            f"Cannot write {str(path)!r} ({last_line(error)}): check the folder and its free space"
        ) from error
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def quiet() -> Iterator[None]:
    """Hide what Blender's importers and exporters print, from C as well as from Python."""
    streams = [stream for stream in (sys.__stdout__, sys.__stderr__) if stream and stream.fileno() >= 0]
    saved = [os.dup(stream.fileno()) for stream in streams]
    with tempfile.TemporaryFile() as sink, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        try:
            for stream in streams:
                stream.flush()
                os.dup2(sink.fileno(), stream.fileno())
            yield
        finally:
            for stream, original in zip(streams, saved, strict=True):
                stream.flush()
                os.dup2(original, stream.fileno())
                os.close(original)


def pass_on_interrupt(error: Exception) -> None:
    """Blender turns a Ctrl+C within an importer or exporter into that operator's failure."""
    if last_line(error) == "KeyboardInterrupt":
        raise KeyboardInterrupt from error


def last_line(error: Exception) -> str:
    lines = [line for line in str(error).splitlines() if line.strip() and not line.startswith("Location:")]
    return lines[-1].removeprefix("Error: ").strip() if lines else type(error).__name__
