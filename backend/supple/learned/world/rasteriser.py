"""A differentiable rasteriser of 3D Gaussians, and the loss between two images.

Its cost follows the pixels that the Gaussians cover, not the size of the image.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from .tuning import SPLAT_BLUR, SPLAT_CUTOFF, SSIM_SHARE, WIDEST_SPLAT


@dataclass(frozen=True)
class Splats:
    centres: Tensor  # (N, 3)
    axes: Tensor  # (N, 3, 3), whose columns are one standard deviation long
    colours: Tensor  # (N, 3)
    opacities: Tensor  # (N,)


def rasterise(splats: Splats, projection: Tensor, background: Tensor) -> Tensor:
    """Blend from front to back over an (H, W, 3) image. The projection is (3, 4), as `Cameras` gives it."""
    height, width = background.shape[:2]
    seen = splats.centres @ projection[:, :3].T + projection[:, 3]
    depths = seen[:, 2:].clamp(min=1e-6)
    places = seen[:, :2] / depths
    slopes = (projection[:2, :3] - places[:, :, None] * projection[2, :3]) / depths[:, :, None]
    across, down = (slopes @ splats.axes).unbind(1)
    a, b, c = across.square().sum(1) + SPLAT_BLUR, (across * down).sum(1), down.square().sum(1) + SPLAT_BLUR
    conics = torch.stack([c, -2 * b, a], 1) / (a * c - b * b)[:, None]

    owners, columns, rows = _covered_pixels(places.detach(), torch.stack([a, c], 1).detach(), seen[:, 2], background)
    gathered = torch.cat([places, conics, splats.opacities[:, None], splats.colours], 1).T.index_select(1, owners)
    (x, y, xx, xy, yy, opacities), colours = gathered[:6], gathered[6:]
    x, y = columns - x, rows - y
    # The bell is lowered to end at nothing, or else the image would jump where a pixel leaves a Gaussian's box.
    bells = torch.exp(-0.5 * (xx * x * x + xy * x * y + yy * y * y)) - torch.e ** (-0.5 * SPLAT_CUTOFF**2)
    alphas, pixels = (opacities * bells).clamp(0.0, 0.98), rows * width + columns

    absorbed = torch.log1p(-alphas)
    totals = absorbed.new_zeros(height * width).index_add(0, pixels, absorbed)
    weights = alphas * torch.exp(_sums_before(absorbed, pixels, totals))
    image = (totals.exp() * background.reshape(-1, 3).T).index_add(1, pixels, weights * colours)
    return image.T.reshape(height, width, 3)


def _covered_pixels(places: Tensor, variances: Tensor, depths: Tensor, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each Gaussian, column and row that meet, sorted by pixel and then from front to back."""
    limit, order = places.new_tensor(image.shape[1::-1]), depths.argsort()
    reach = (SPLAT_CUTOFF * variances.sqrt()).clamp(max=WIDEST_SPLAT)
    lows = (places - reach).ceil().clamp(min=0).minimum(limit).long()
    sides = ((places + reach).floor().add(1).clamp(min=0).minimum(limit).long() - lows).clamp(min=0)
    counts = (sides.prod(1) * (depths > 1e-6))[order]
    slots = torch.repeat_interleave(counts)
    owners, steps = order[slots], torch.arange(len(slots), device=slots.device) - (counts.cumsum(0) - counts)[slots]
    widths = sides[:, 0][owners]
    columns, rows = lows[:, 0][owners] + steps % widths, lows[:, 1][owners] + steps // widths
    by_pixel = (rows * image.shape[1] + columns).argsort(stable=True)
    return owners[by_pixel], columns[by_pixel], rows[by_pixel]


def _sums_before(values: Tensor, groups: Tensor, totals: Tensor) -> Tensor:
    """Within each run of a sorted group. Each run takes back the one before, so the running sum keeps its digits."""
    starts = torch.cat([groups[:1] < 0, groups[1:] != groups[:-1]])
    return (values - starts * totals.index_select(0, groups.roll(1))).cumsum(0) - values


def image_loss(drawn: Tensor, recorded: Tensor) -> Tensor:
    """L1 and structural dissimilarity of two (H, W, 3) images, summed over the pixels."""
    first, second = drawn.permute(2, 0, 1), recorded.permute(2, 0, 1)
    moments = torch.cat([first, second, first * first + second * second, first * second])
    mean, other, squares, product = avg_pool2d(moments, 5, 2, 2, count_include_pad=False).chunk(4)
    level, joint = mean * mean + other * other, mean * other
    similarity = (2 * joint + 1e-4) * (2 * (product - joint) + 9e-4) / ((level + 1e-4) * (squares - level + 9e-4))
    loss = (1 - SSIM_SHARE) * (first - second).abs().mean() + SSIM_SHARE * (1 - similarity.mean())
    return loss * drawn.shape[0] * drawn.shape[1]
