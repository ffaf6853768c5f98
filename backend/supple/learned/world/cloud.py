"""The Gaussians as the first view gives them, and the fitting of their looks to images."""

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial import KDTree
from torch import Tensor

from ...core.arrays import Bools, Floats, Ints
from ...core.linalg.tensors import to_array, to_indices, to_tensor
from ...rig.rotations import transform_points
from .cameras import Cameras, Focus, View
from .rasteriser import Splats, image_loss, rasterise
from .tuning import CROP_MARGIN, NORMAL_NEIGHBOURS


class Cloud:
    """A constant number of flat Gaussians, dense on what moves or is of interest, and sparse elsewhere.

    Each stays tied to its anchor, the point that the depth gave, while the images tune its looks. Lengths are
    in pixels about the middle of the action, whatever the scene's unit and place.
    """

    def __init__(
        self, cameras: Cameras, view: View, moved: Bools, focus: Focus | None, count: int, device: torch.device
    ) -> None:
        self._cameras, self._device = cameras, device
        seen = np.flatnonzero(np.isfinite(view.depths))
        depths, colours = view.depths.ravel()[seen], view.colours.reshape(-1, 3)[seen]
        points = cameras.back_project(seen, depths)
        wanted = focus(points, colours) if focus else np.zeros(len(seen), bool)
        around = ndimage.maximum_filter(moved.reshape(cameras.shape), 2 * CROP_MARGIN + 1, axes=(1, 2)).ravel()
        chosen = _choose([(wanted, 0.2), (moved[seen], 0.25), (around[seen], 0.15)], count)
        self.pixels, self.colours, self.is_wanted = seen[chosen], colours[chosen], wanted[chosen]
        core = next(each for each in (chosen[wanted[chosen]], chosen[moved[seen[chosen]]], chosen) if len(each))
        self.pixel = float(np.median(cameras.footprints(seen[core], depths[core])))
        self._origin = np.median(points[core], 0)
        self.anchors = self.to_pixels(points[chosen])

        ranks = np.arange(min(NORMAL_NEIGHBOURS, len(chosen))) + 1
        distances, neighbours = KDTree(self.anchors).query(self.anchors, ranks)
        spreads = self.anchors[neighbours] - self.anchors[neighbours].mean(1, keepdims=True)
        frames = np.linalg.eigh(spreads.swapaxes(1, 2) @ spreads)[1]
        self.normals = frames[:, :, 0]
        self.gaps = np.maximum(distances[:, :4].mean(1), 0.5)
        self._axes = to_tensor(frames * self.gaps[:, None, None] * [0.2, 0.8, 0.8], device)
        self._gaps = to_tensor(self.gaps[:, None], device)
        self._colours = to_tensor(self.colours, device)
        # Changes of place, in gaps, and of log size, colour and the logit of opacity.
        self._looks = torch.zeros(len(chosen), 10, device=device, requires_grad=True)
        self.optimiser = torch.optim.Adam([self._looks], 0.02, betas=(0.5, 0.99))

    def to_pixels(self, points: Floats) -> Floats:
        scaled: Floats = (points - self._origin) / self.pixel
        return scaled

    def to_world(self, points: Floats) -> Floats:
        placed: Floats = self._origin + self.pixel * points
        return placed

    def is_seen_through(self, anchors: Floats, view: View) -> Bools:
        """(N,) whether some camera sees well past these places, so that nothing can be there."""
        seen = transform_points(self._cameras.projections[:, None], self.to_world(anchors))
        height, width = self._cameras.size
        places = np.rint(seen[..., :2] / np.maximum(seen[..., 2:], 1e-30)).clip(-2, [width + 1, height + 1]).astype(int)
        is_empty = ((places >= 0) & (places < [width, height])).all(-1) & (seen[..., 2] > 0)
        for step in ((0, 0), (2, 0), (-2, 0), (0, 2), (0, -2)):  # not just past an edge
            columns, rows = np.moveaxis((places + step).clip(0, [width - 1, height - 1]), -1, 0)
            is_empty &= ~(view.depths[np.arange(len(seen))[:, None], rows, columns] < seen[..., 2] + 3 * self.pixel)
        return np.asarray(is_empty.any(0))

    def mismatch(
        self, which: Ints, anchors: Tensor, rotations: Tensor, view: View, background: Floats, camera: int
    ) -> Tensor | None:
        """The image loss round some Gaussians, which have come to these anchors. None if the camera sees none."""
        projection, (height, width) = self._cameras.projections[camera], self._cameras.size
        projection = np.column_stack([projection[:, :3], transform_points(projection, self._origin) / self.pixel])
        seen = transform_points(projection, to_array(anchors))
        places = np.rint(seen[:, :2] / np.maximum(seen[:, 2:], 1e-9)).clip(-1, [width, height]).astype(int)
        shown = np.flatnonzero((seen[:, 2] > 0) & ((places >= 0) & (places < [width, height])).all(1))
        shown = shown[seen[shown, 2] < view.depths[camera, places[shown, 1], places[shown, 0]] / self.pixel + 3]
        if not len(shown):
            return None
        left, top = np.maximum(places[shown].min(0) - CROP_MARGIN, 0)
        right, bottom = places[shown].max(0) + CROP_MARGIN
        projection = projection - np.outer([left, top, 0], projection[2])
        images = (each.reshape(view.colours.shape)[camera] for each in (background, view.colours))
        behind, recorded = (to_tensor(image[top:bottom, left:right], self._device) for image in images)
        rows = to_indices(shown, self._device)
        splats = self._splats(to_indices(which[shown], self._device), anchors[rows], rotations[rows])
        return image_loss(rasterise(splats, to_tensor(projection, self._device), behind), recorded)

    def _splats(self, which: Tensor, anchors: Tensor, rotations: Tensor) -> Splats:
        shifts, sizes, tints, opacities = self._looks[which].split([3, 3, 3, 1], 1)
        centres = anchors + (rotations @ (shifts * self._gaps[which])[..., None])[..., 0]
        axes = rotations @ (self._axes[which] * (2 * sizes).exp()[:, None])
        return Splats(centres, axes, self._colours[which] + tints / 2, (1.5 + 4 * opacities[:, 0]).sigmoid())


def _choose(tiers: list[tuple[Bools, float]], count: int) -> Ints:
    """Up to its share of `count` from each tier, and then from everything else."""
    order = np.random.default_rng(0).permutation(len(tiers[0][0]))
    ranks = np.ones(len(order))
    for tier, share in tiers:
        free = np.flatnonzero(tier[order] & (ranks == 1))
        ranks[free], ranks[free[: round(share * count)]] = 2, 0
    return np.sort(order[np.argsort(ranks, kind="stable")[:count]])
