"""Fetching the wheels that an extension bundles, for a platform and a Python that need not be this one."""

import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

PINS = Path(__file__).parents[1] / "pins.txt"
_PURE = ("c3d", "roma", "threadpoolctl")  # Python alone, for every platform
_SUPPLIED_BY_BLENDER = {"numpy"}
_TORCH_INDEX = "https://download.pytorch.org/whl"
_WINDOWS_CUDA = "cu128"


class PackageError(Exception):
    """The message says what to do."""


@dataclass(frozen=True)
class Platform:
    tags: tuple[str, ...]
    system: str
    sys_platform: str
    machine: str


_MANYLINUX = (*(f"manylinux_2_{minor}_x86_64" for minor in range(28, 16, -1)), "manylinux2014_x86_64")
PLATFORMS = {  # by Blender's names
    "linux-x64": Platform(_MANYLINUX, "Linux", "linux", "x86_64"),
    "windows-x64": Platform(("win_amd64",), "Windows", "win32", "AMD64"),
    "macos-arm64": Platform(("macosx_14_0_arm64",), "Darwin", "darwin", "arm64"),
}


@dataclass(frozen=True)
class Target:
    platform: str
    python: str
    torch: str  # cpu, cuda or system
    torch_index: str | None = None
    wheel_dir: Path | None = None

    @property
    def torch_build(self) -> str:
        """The local version of the torch to bundle; empty where PyPI's is the right one."""
        if (self.platform, self.torch) == ("macos-arm64", "cuda"):
            raise PackageError("macOS has no CUDA: use --torch cpu, whose torch also drives Apple's GPU")
        return {("linux-x64", "cpu"): "cpu", ("windows-x64", "cuda"): _WINDOWS_CUDA}.get(
            (self.platform, self.torch), ""
        )

    @property
    def pins(self) -> dict[str, SpecifierSet]:
        lines = (line for line in PINS.read_text().splitlines() if line and not line.startswith("#"))
        return {pin.name: pin.specifier for pin in map(Requirement, lines) if self.needs(pin, set())}

    def needs(self, requirement: Requirement, extras: set[str]) -> bool:
        """pip would judge markers by the machine that builds, so they are judged here."""
        platform = PLATFORMS[self.platform]
        environment = {
            "os_name": "nt" if platform.system == "Windows" else "posix",
            "platform_machine": platform.machine,
            "platform_system": platform.system,
            "sys_platform": platform.sys_platform,
            "python_version": self.python,
            "python_full_version": f"{self.python}.0",
        }
        marker = requirement.marker
        return not marker or any(marker.evaluate(environment | {"extra": extra}) for extra in ("", *extras))


def fetch_wheels(target: Target, folder: Path) -> None:
    """Download the backend's dependencies, and theirs in turn."""
    if target.torch == "system":
        for name in _PURE:
            _download(name, target, folder)
        return
    wheels = {"torch": _download_torch(target, folder)}
    pending, seen = [Requirement(name) for name in ("torch", "safetensors", "scipy", *_PURE)], set()
    for requirement in pending:
        name = canonicalize_name(requirement.name)
        if name in _SUPPLIED_BY_BLENDER or (name, *requirement.extras) in seen:
            continue
        seen.add((name, *requirement.extras))
        if name not in wheels:
            wheels[name] = _download(f"{name}{requirement.specifier}", target, folder)
        pending += [other for other in _requirements(wheels[name]) if target.needs(other, requirement.extras)]


def _download_torch(target: Target, folder: Path) -> Path:
    build = target.torch_build
    version = f"torch{target.pins['torch']}"
    # A plain version would also match a +cpu file lying in a wheel folder.
    wanted = f"{version}+{build}" if build else version.replace("==", "===")
    if target.torch_index:
        wheel = _download(version, target, folder, target.torch_index)
        is_cuda = "+cu" in wheel.name or (target.platform == "linux-x64" and "+" not in wheel.name)
        if is_cuda != (target.torch == "cuda"):
            raise PackageError(f"{wheel.name} is not a {target.torch} build: correct --torch or --torch-index")
        return wheel
    try:
        return _download(wanted, target, folder)
    except PackageError:
        if not build:
            raise
    return _download(wanted, target, folder, f"{_TORCH_INDEX}/{build}")


def _download(requirement: str, target: Target, folder: Path, index: str | None = None) -> Path:
    print(f"Fetching {requirement}", flush=True)
    options = [
        "--no-deps",
        "--only-binary=:all:",
        "--retries=2",
        f"--python-version={target.python}",
    ]
    options += [f"--platform={tag}" for tag in PLATFORMS[target.platform].tags]
    options += [f"--find-links={target.wheel_dir}"] if target.wheel_dir else []
    options += [f"--index-url={index}"] if index else []
    with tempfile.TemporaryDirectory(dir=folder) as fresh:
        (pins := Path(fresh, "pins.txt")).write_text("".join(f"{name}{pin}\n" for name, pin in target.pins.items()))
        options.append(f"--constraint={pins}")
        pip = subprocess.run(
            [sys.executable, "-m", "pip", "download", *options, f"--dest={fresh}", requirement],
            capture_output=True,
            text=True,
        )
        if pip.returncode:
            raise PackageError(
                f"{pip.stderr.strip().splitlines()[-1]}\n"
                f"Cannot fetch {requirement} for {target.platform} and Python {target.python}: "
                "give --torch-index URL, or put the wheel in a folder and give --wheel-dir"
            )
        (wheel,) = Path(fresh).glob("*.whl")
        return wheel.replace(folder / wheel.name)


def _requirements(wheel: Path) -> list[Requirement]:
    with zipfile.ZipFile(wheel) as archive:
        name = next(
            name for name in archive.namelist() if name.endswith(".dist-info/METADATA") and name.count("/") == 1
        )
        return [
            Requirement(line)
            for line in BytesHeaderParser().parsebytes(archive.read(name)).get_all("Requires-Dist", [])
        ]
