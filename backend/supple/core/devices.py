"""Choosing the torch device, and falling back to the CPU."""

import platform
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from .errors import SuppleError
from .progress import Job, Result


def usable_devices() -> dict[str, str]:
    """Device name to its description, the fastest first."""
    devices = {}
    if torch.cuda.is_available():
        devices["cuda"] = torch.cuda.get_device_name()
    if torch.backends.mps.is_available():
        devices["mps"] = "Apple GPU"
    return devices | {"cpu": f"CPU, {torch.get_num_threads()} threads"}


def unusable_gpu() -> str | None:
    """Why a GPU that is present cannot be used, if that is the case."""
    if shutil.which("nvidia-smi") and not torch.cuda.is_available():
        if torch.version.cuda is None:
            return "An NVIDIA GPU is present, but this torch is built for the CPU: install Supple's CUDA build"
        return f"An NVIDIA GPU is present, but its driver does not run CUDA {torch.version.cuda}: update the driver"
    if (platform.system(), platform.machine()) == ("Darwin", "arm64") and not torch.backends.mps.is_available():
        return "An Apple GPU is present, but this torch cannot use it: update macOS to 14 or later"
    return None


def choose_device(name: str) -> torch.device:
    """`name` is auto, cpu, cuda or mps."""
    usable = usable_devices()
    if name == "auto":
        return torch.device(next(iter(usable)))
    if name not in usable:
        raise SuppleError(f"Device {name!r} is not available to torch here: choose auto or {' or '.join(usable)}")
    return torch.device(name)


def on_device(name: str, start: Callable[[torch.device], Job[Result]], notes: list[str]) -> Job[Result]:
    """Run a job on a device. If that runs out of memory, add a note and start again on the CPU."""
    device, earlier = choose_device(name), len(notes)
    try:
        return (yield from start(device))
    except RuntimeError as error:
        if device.type == "cpu" or "out of memory" not in str(error):
            raise
    notes[earlier:] = ["The GPU ran out of memory, so the CPU did the work"]
    return (yield from start(torch.device("cpu")))


@contextmanager
def few_threads(most: int) -> Iterator[None]:
    """For many small operations. Threads gain little there, and on a busy machine they wait long for one another."""
    count = torch.get_num_threads()
    torch.set_num_threads(min(count, most))
    try:
        yield
    finally:
        torch.set_num_threads(count)
