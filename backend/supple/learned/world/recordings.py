"""Footage from a folder: cameras.json, and for each camera NAME/color and NAME/depth with one image a frame."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ...core.arrays import Floats
from ...core.errors import SuppleError
from .cameras import Cameras, Footage, View

# To (H, W, channels), top row first: from 0 to 1 for a colour image, and the numbers as stored for a depth image.
ImageReader: TypeAlias = Callable[[Path, bool], Floats]

CALIBRATION = "cameras.json"
_IMAGES = (".png", ".jpg", ".jpeg", ".exr", ".tif", ".tiff", ".npy")


def read_footage(folder: Path, read_image: ImageReader | None = None) -> Footage:
    """Without `read_image`, which is told whether it reads a depth, the images must be .npy."""
    about = _read_calibration(folder)
    files = [[_frames(folder / name, kind) for kind in ("color", "depth")] for name in about["names"]]
    counts = {len(paths) for pair in files for paths in pair}
    if len(counts) > 1 or min(counts) < 3:
        found = " and ".join(map(str, sorted(counts)))
        raise SuppleError(f"The folders in {folder.name!r} have {found} images: give each the same frames, at least 3")
    size = _read(files[0][1][0], True, read_image).shape[:2]
    stride = int(np.ceil(np.sqrt(len(files) * size[0] * size[1] / 1e6)))  # more pixels only cost time

    def picture(path: Path, is_depth: bool) -> Floats:
        if (image := _read(path, is_depth, read_image)).shape[:2] != size:
            raise SuppleError(f"{str(path)!r} is not {size[1]} by {size[0]} pixels: give all images the same size")
        return image[::stride, ::stride, 0] if is_depth else image[::stride, ::stride, np.arange(3) % image.shape[2]]

    def view(frame: int) -> View:
        colours, depths = (np.array([picture(pair[kind][frame], kind == 1) for pair in files]) for kind in (0, 1))
        return View(np.nan_to_num(colours).clip(0, 1), np.where(depths > 0, depths * about["scale"], np.nan))

    shape = (-(-size[0] // stride), -(-size[1] // stride))
    cameras = Cameras(np.diag([1 / stride, 1 / stride, 1]) @ about["intrinsics"], about["placements"], shape)
    return Footage(folder.name, cameras, counts.pop(), about["fps"], view)


def _read_calibration(folder: Path) -> dict[str, Any]:
    try:
        about = json.loads((folder / CALIBRATION).read_bytes())
        cameras = about["cameras"]
        names, fps, scale = [str(each["name"]) for each in cameras], float(about["fps"]), about.get("depth_scale", 1)
        intrinsics = np.array([each["intrinsics"] for each in cameras], float).reshape(len(cameras), 3, 3)
        placements = np.array([each["camera_to_world"] for each in cameras], float).reshape(len(cameras), 4, 4)
        rotations, scale = placements[:, :3, :3], float(scale)
        with np.errstate(all="ignore"):
            for is_valid, fault in (
                (names, "it lists no camera"),
                (1 <= fps <= 2000 and 1e-9 < scale < 1e9, "fps or depth_scale is out of range"),
                ((np.abs(intrinsics) < 1e9).all() and (np.abs(placements) < 1e9).all(), "a number is out of range"),
                ((np.tril(intrinsics, -1) == 0).all() and (intrinsics[:, 2, 2] == 1).all(), "intrinsics go by rows"),
                ((intrinsics.diagonal(0, 1, 2) >= 1).all(), "focal lengths are in pixels"),
                (np.abs(rotations @ rotations.swapaxes(1, 2) - np.eye(3)).max(initial=0) < 0.01, "a pose is not rigid"),
                ((placements[:, 3] == [0, 0, 0, 1]).all(), "camera_to_world goes by rows"),
            ):
                if not is_valid:
                    raise ValueError(fault)
    except OSError as error:
        raise SuppleError(f"{str(folder)!r} has no calibration: add {CALIBRATION}, as the manual shows") from error
    except (KeyError, ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise SuppleError(f"Cannot use {CALIBRATION} of {folder.name!r} ({fault}): see the manual's example") from error
    return {"names": names, "fps": fps, "scale": scale, "intrinsics": intrinsics, "placements": placements}


def _frames(camera: Path, kind: str) -> list[Path]:
    """In the order of their numbers, padded or not."""
    try:
        paths = [path for path in (camera / kind).iterdir() if path.suffix.lower() in _IMAGES and path.name[0] != "."]
    except (OSError, ValueError):
        paths = []
    if not paths:
        raise SuppleError(f"The camera {camera.name!r} has no {kind} images: put them into {str(camera / kind)!r}")
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), path.name))


def _read(path: Path, is_depth: bool, read_image: ImageReader | None) -> Floats:
    if path.suffix.lower() != ".npy":
        if not read_image:
            raise SuppleError(f"Cannot read {path.name!r} without an image reader: pass one, or use .npy")
        return read_image(path, is_depth).astype(np.float32)
    try:
        stored = np.atleast_3d(np.load(path, mmap_mode="r", allow_pickle=False))
        if stored.ndim != 3 or not stored.size:
            raise ValueError("it is no image")
        return np.array(stored / (255 if stored.dtype == np.uint8 and not is_depth else 1), np.float32)
    except Exception as error:  # numpy's parser of headers fails in many ways
        raise SuppleError(f"Cannot read {str(path)!r}: it may be damaged or cut off; write it again") from error
