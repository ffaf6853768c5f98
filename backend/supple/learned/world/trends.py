"""How a part's twist depends on time. A network of the time cannot be trusted beyond what it saw; these laws can."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from ...core.arrays import Floats, unit
from ...rig.rotations import cross_matrices
from .tuning import MOST_MISFIT, PARAMETER_COST, TREND_MEMORY


def _none() -> Floats:
    return np.zeros(3)


@dataclass(frozen=True, eq=False)
class Trend:
    """A steady spin about a pivot, whose velocity either turns or grows steadily."""

    time: float
    pivot: Floats
    velocity: Floats = field(default_factory=_none)
    acceleration: Floats = field(default_factory=_none)
    turn: Floats = field(default_factory=_none)
    spin: Floats = field(default_factory=_none)
    end: float = np.inf  # the time at which it comes to rest

    def twists(self, times: Floats) -> Floats:
        """(T, 6), as `velocity.basis` takes them."""
        later = (times - self.time)[:, None]
        turned, travelled = _turning(self.turn, later[:, 0])
        pivots = self.pivot + travelled @ self.velocity + self.acceleration * later**2 / 2
        drifts = turned @ self.velocity + self.acceleration * later - pivots @ cross_matrices(self.spin).T
        twists: Floats = np.hstack([drifts, np.broadcast_to(-self.spin, drifts.shape)]) * (times <= self.end)[:, None]
        return twists


def fit_trend(times: Floats, centres: Floats, rotations: Floats, radius: float, noise: float) -> Trend:
    """The plainest law that explains the longest run of the latest poses: (T,), (T, 3) and (T, 3, 3)."""
    count = max(min(len(times), 4), int((times > times[-1] - TREND_MEMORY).sum()))
    steps = Rotation.from_matrix(rotations[1:] @ rotations[:-1].swapaxes(1, 2), assume_valid=True).as_rotvec()
    angles = np.cumsum(np.vstack([np.zeros(3), steps]), 0)
    while True:
        ago = times[-count:] - times[-1]
        spin = np.polyfit(ago, angles[-count:], 1)[0]
        fit = _Fit(ago, centres[-count:], rotations[-count:], noise, noise / (3 * radius))
        misfit, (pivot, velocity, acceleration), turn = fit.best()
        if misfit < MOST_MISFIT * 3 * count or count <= 2:
            end = times[-1] + _braking_time(velocity, acceleration, ago.mean())
            return Trend(float(times[-1]), pivot, velocity, acceleration, turn, spin, end)
        count = min(count - 1, round(0.7 * count))


def _braking_time(velocity: Floats, acceleration: Floats, earlier: float) -> float:
    """What slows down stops, where the law would have it go back. Only gravity turns things round."""
    is_braking = unit(velocity + earlier * acceleration) @ unit(acceleration) < -0.8 and unit(acceleration)[2] > -0.95
    return float(-(velocity @ acceleration) / (acceleration @ acceleration)) if is_braking else np.inf


@dataclass(frozen=True)
class _Fit:
    ago: Floats
    centres: Floats
    rotations: Floats
    noise: float
    ridge: float  # draws the pivot to the centre, where the spin does not show it

    def best(self) -> tuple[float, Floats, Floats]:
        """The misfit, the pivot's (3, 3) place, velocity and acceleration, and the turn."""
        straight, free = np.zeros((3, 0)), np.eye(3)
        laws = [(0, straight, _none())]
        if len(self.ago) > 2:
            laws += [(1, free[:, 2:], _none()), (3, free, _none())]
            _, velocity, acceleration = self._solve(free, _none())[1]
            velocity = velocity + acceleration * self.ago.mean()
            turn = np.cross(velocity, acceleration) / max(velocity @ velocity, 1e-30)
            laws += [(2, straight, share * turn) for share in (0.92, 0.96, 1.0)]
        fits = [(*self._solve(axes, turn), turn, numbers) for numbers, axes, turn in laws]
        return min(fits, key=lambda fit: fit[0] + PARAMETER_COST * fit[3])[:3]

    def _solve(self, axes: Floats, turn: Floats) -> tuple[float, Floats]:
        """For an acceleration along these (3, n) axes."""
        places = np.broadcast_to(np.eye(3), self.rotations.shape)
        columns = [-self.rotations, places, _turning(turn, self.ago)[1], axes * self.ago[:, None, None] ** 2 / 2]
        matrix = np.concatenate(columns, 2).reshape(self.centres.size, -1)
        matrix = np.vstack([matrix, self.ridge * np.eye(3, matrix.shape[1])])
        values = np.append(self.centres, np.zeros(3))
        found = np.linalg.lstsq(matrix, values, rcond=None)[0]
        misfit = float(np.square((matrix @ found - values) / self.noise).sum())
        return misfit, np.array([found[3:6], found[6:9], axes @ found[9:]])


def _turning(turn: Floats, times: Floats) -> tuple[Floats, Floats]:
    """(T, 3, 3) steady rotations, and their integrals from zero."""
    once, times = cross_matrices(turn), times[:, None, None]
    angles = np.maximum(np.abs(np.linalg.norm(turn) * times), 1e-3)
    sine, versine = np.sin(angles) / angles, (1 - np.cos(angles)) / angles**2
    rest = (angles - np.sin(angles)) / angles**3
    once, twice = once * times, once @ once * times**2
    return np.eye(3) + sine * once + versine * twice, times * (np.eye(3) + versine * once + rest * twice)
