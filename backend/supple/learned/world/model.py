"""The world model, which takes in one view after another."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from ...core.arrays import Floats, Ints
from ...core.limits import GAUSSIANS
from ...core.linalg.tensors import to_array, to_indices, to_tensor
from ...rig.rotations import transform_points
from .cameras import Focus, Footage, View
from .changes import Changes
from .cloud import Cloud
from .following import Step
from .matching import Matcher
from .parts import Part, clusters
from .staging import unseen
from .trends import Trend
from .tuning import FIRST_FIT_STEPS, LONGEST_STEP, PART_GAP
from .velocity import MOST_PARTS, VelocityNetwork, midpoint_step, velocities

LEAST_GAUSSIANS = 8  # of anything that can be followed


class WorldModel:
    """It answers in the world's unit, and works in the cloud's."""

    def __init__(
        self, footage: Footage, focus: Focus | None, device: torch.device, frame: int = 0, count: int = GAUSSIANS
    ) -> None:
        self.footage, self.frame, self._device = footage, frame, device
        first, self._coming = footage.view(frame), footage.view(min(frame + 1, footage.frame_count - 1))
        if np.isfinite(first.depths).sum() < LEAST_GAUSSIANS:
            raise unseen(footage.name)
        self._changes = Changes(footage.cameras, first, self._coming)
        moved = np.logical_or(*self._changes.departures(self._coming))
        self.cloud = cloud = Cloud(footage.cameras, first, moved, focus, count, device)
        self.labels = np.full(len(cloud.anchors), -1)  # each Gaussian's part, or -1 while it is still
        self.parts: list[Part] = []
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self.network = VelocityNetwork().to(device)
        self._optimiser = torch.optim.Adam(self.network.parameters(), 1e-3)
        self._cameras_used, self._first_frame = 0, frame
        for _ in range(FIRST_FIT_STEPS):
            self._refine(np.arange(len(self.labels)), first, np.zeros_like(first.colours))

    @property
    def time(self) -> float:
        return self.frame / self.footage.fps

    @property
    def moving(self) -> Ints:
        return np.flatnonzero(self.labels >= 0)

    @property
    def poses(self) -> Floats:
        """(N, 4, 4) from the first view to now."""
        poses: Floats = np.array([*(part.pose for part in self.parts), np.eye(4)])[self.labels]
        return poses

    @property
    def centres(self) -> Floats:
        return self.cloud.to_world(self._anchors)

    @property
    def _anchors(self) -> Floats:
        return transform_points(self.poses, self.cloud.anchors)

    def update(self) -> None:
        """Take in the next frame."""
        view = self._coming if self.frame == self._first_frame else self.footage.view(self.frame + 1)
        with torch.enable_grad():
            self._wake(view)
            pixels, is_ahead = self._changes.advance(view)
            if self.parts:
                points = self.cloud.to_pixels(self.footage.cameras.back_project(pixels, view.depths.ravel()[pixels]))
                self._follow(view, Matcher(points, view.colours.reshape(-1, 3)[pixels], is_ahead))
                self._refine(self.moving, view, self._changes.background)
        self.frame += 1

    @torch.no_grad()
    def forecast(self, which: Ints, times: Floats) -> Floats:
        """(T, n, 3): where some Gaussians will be, after these ascending seconds."""
        codes, points = self._codes(which), to_tensor(self._anchors[which], self._device)
        count = max(1, int(np.ceil(times[-1] / LONGEST_STEP)))
        stops = self.time + np.union1d(times, np.linspace(0, times[-1], count + 1))
        twists, path = self._field(codes, np.union1d(stops, (stops[1:] + stops[:-1]) / 2)), [points]
        for start, step in zip(stops.tolist(), np.diff(stops).tolist(), strict=False):
            path.append(midpoint_step(path[-1], twists, start, step))
        chosen = to_array(torch.stack(path))[np.searchsorted(stops, self.time + times).clip(max=len(path) - 1)]
        return self.cloud.to_world(chosen)

    @torch.no_grad()
    def motions(self) -> Floats:
        """(N, 3, 3): each Gaussian's velocity, angular velocity and acceleration."""
        points, step = to_tensor(self._anchors, self._device), LONGEST_STEP
        twists = self._field(self._codes(np.arange(len(points))), self.time + step * np.array([0, 0.5, 1]))
        now = velocities(points, twists(self.time))
        later = velocities(midpoint_step(points, twists, self.time, step), twists(self.time + step))
        pixel = self.cloud.pixel
        return to_array(torch.stack([pixel * now, -twists(self.time)[:, 3:], pixel * (later - now) / step], 1))

    def _places(self, which: Ints) -> Tensor:
        moving = self.cloud.anchors[self.moving]
        size = max(np.ptp(moving, axis=0).max(), 1.0)
        return to_tensor((self.cloud.anchors[which] - moving.mean(0)) / size, self._device)

    def _codes(self, which: Ints) -> Tensor:
        """(n, parts), and zero for what is still."""
        if not self.parts:
            return torch.zeros(len(which), 0, device=self._device)
        codes: Tensor = self.network(self._places(which), len(self.parts))
        return codes * to_tensor(self.labels[which, None] >= 0, self._device)

    def _field(self, codes: Tensor, times: Floats) -> Callable[[float], Tensor]:
        """The (n, 6) twists, at any of these times."""
        matrices = np.reshape([part.trend.twists(times) for part in self.parts], (-1, len(times), 6))
        table, edges = to_tensor(matrices, self._device), (times[1:] + times[:-1]) / 2
        return lambda time: codes @ table[:, int(np.searchsorted(edges, time))]

    def _wake(self, view: View) -> None:
        """Let the Gaussians move that the view shows to have left, and sort all that move into parts."""
        cloud, was_moving = self.cloud, self.labels >= 0
        surely, probably = self._changes.departures(view, cloud.pixels)
        if was_moving.any() and (doubtful := np.flatnonzero(probably & ~surely & ~was_moving)).size:
            # A floor changes colour where something slides over it.
            distances, nearest = KDTree(self._anchors[was_moving]).query(cloud.anchors[doubtful])
            is_alike = _same_hue(cloud.colours[doubtful], cloud.colours[was_moving][nearest])
            probably[doubtful[(distances < PART_GAP) & ~is_alike]] = False
        awake = was_moving | surely | probably
        # Of a large, slow thing, only the edges show that it moves.
        if (awake & cloud.is_wanted).sum() >= min(cloud.is_wanted.sum() / 5, 4 * LEAST_GAUSSIANS):
            awake |= cloud.is_wanted
        if (awake == was_moving).all():
            return
        which = np.flatnonzero(awake)
        groups = clusters(cloud.anchors[which], max(PART_GAP, 4 * float(np.median(cloud.gaps[which]))))
        labels, parts = np.full_like(self.labels, -1), list[Part]()
        for members in (which[groups == group] for group in range(MOST_PARTS)):
            if len(members) >= LEAST_GAUSSIANS:
                earlier = np.bincount(self.labels[members] + 1)[1:]
                labels[members] = len(parts)
                goes_on = earlier.any() and self.parts[earlier.argmax()] not in parts
                parts.append(self.parts[earlier.argmax()] if goes_on else Part(Trend(self.time, np.zeros(3))))
        self.labels, self.parts = labels, parts
        if parts:
            wanted = to_indices(labels[self.moving], self._device)
            self.network.learn_parts(self._places(self.moving), wanted, len(parts))

    def _follow(self, view: View, matcher: Matcher) -> None:
        """Optimise the network, so that a mid-point step carries the moving Gaussians into the new view."""
        which, behind = self.moving, self._changes.background
        Step(self.cloud, self.labels, self.parts, self.time, 1 / self.footage.fps, self._device).solve(
            matcher,
            lambda points: self.cloud.is_seen_through(points, view),
            lambda: self._codes(which),
            lambda anchors, rotations: self._mismatch(which, anchors, rotations, view, behind),
            self._optimiser,
        )

    def _refine(self, which: Ints, view: View, background: Floats) -> None:
        """With the network frozen."""
        anchors = to_tensor(self._anchors[which], self._device)
        rotations = to_tensor(self.poses[which, :3, :3], self._device)
        with torch.enable_grad():
            if (loss := self._mismatch(which, anchors, rotations, view, background)) is not None:
                self.cloud.optimiser.zero_grad()
                loss.backward()
                self.cloud.optimiser.step()

    def _mismatch(self, which: Ints, anchors: Tensor, rotations: Tensor, view: View, behind: Floats) -> Tensor | None:
        """Through each camera in turn."""
        self._cameras_used += 1
        return self.cloud.mismatch(which, anchors, rotations, view, behind, self._cameras_used % len(view.depths))


def _same_hue(colours: Floats, others: Floats) -> np.ndarray:
    hues, other_hues = (each / np.maximum(each.sum(1, keepdims=True), 1e-3) for each in (colours, others))
    is_same: np.ndarray = np.abs(hues - other_hues).max(1) < 0.08
    return is_same
