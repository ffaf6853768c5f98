"""What contact asks of the skin on one frame: how far each probe must give way, and in which direction."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..core.arrays import Bools, Floats, Ints, smoothstep
from ..geometry.obstacles import Obstacle
from ..geometry.self_contact import ContactProbes, SelfContacts
from .probes import Skin
from .tuning import (
    CONTACT_GAP,
    CONTACT_REACH,
    FOLD_GIVE,
    FOLD_REACH,
    LOOKAHEAD,
    MOST_FOLD,
    OVERPRESS,
    WEDGE,
    WORN_REACH,
    WORN_WEIGHT,
)


@dataclass(frozen=True)
class Demands:
    """c sums of the P probes' offsets, each along a direction, and the least that they must come to."""

    sums: sparse.csr_array  # (c, P)
    directions: Floats  # (c, 3)
    depths: Floats  # (c,)
    trust: Floats  # (c,) from 0 to 1
    names: Ints  # (c,) the same for one contact from frame to frame

    @staticmethod
    def joined(parts: "Sequence[Demands]") -> "Demands":
        sums, *others = zip(*(vars(part).values() for part in parts), strict=True)
        return parts[0] if len(parts) == 1 else Demands(sparse.vstack(sums, "csr"), *map(np.concatenate, others))


class Surroundings:
    """All that a skin can meet. Its own P probes are followed by the Q of its partners."""

    def __init__(
        self, skin: Skin, size: float, give: float, partners: Sequence[Skin], obstacles: Sequence[Obstacle]
    ) -> None:
        self._skin, self._size, self._obstacles, self._count = skin, size, obstacles, len(skin.areas)
        skins = [skin, *partners]
        self._probes = ContactProbes(
            # Far apart at rest, so that two bodies never pass for a fold.
            np.concatenate([each.probes.points + 1e3 * size * number for number, each in enumerate(skins)]),
            np.concatenate([each.probes.normals for each in skins]),
            np.concatenate([each.probes.thickness for each in skins]),
            max(each.probes.spacing for each in skins),
        )
        theirs = 0, len(self._probes.points) - self._count
        self._pressed = give * OVERPRESS * np.concatenate([each.give for each in skins])
        folded = np.minimum(min(give * FOLD_GIVE, 1.0) * skin.radii, give * MOST_FOLD * size)
        self._folded = np.pad(folded * skin.may_fold, theirs)
        self._may_fold, self._yielding = np.pad(skin.may_fold * 1.0, theirs), np.pad(skin.radii > 0, theirs)
        self._compliances = np.concatenate([each.compliances for each in skins])
        self._own_compliances = np.pad(skin.compliances, theirs)
        self._lacking = np.zeros(len(self._pressed))

    def accept_rest(self, normals: Floats) -> None:
        """What a probe lacks of its gap at rest, by these (P, 3) normals, it may always lack."""
        points = self._probes.points
        contacts = self._contacts(points, np.concatenate([normals, self._probes.normals[self._count :]]))
        self._lacking[contacts.probes] = np.maximum(CONTACT_GAP * self._size - contacts.gaps(points), 0.0)

    @property
    def deepest(self) -> Floats:
        """(P,) the furthest that each probe goes."""
        deepest: Floats = np.maximum(self._pressed, self._folded)[: self._count] + CONTACT_GAP * self._size
        return deepest

    def of_skins(self, points: Floats, dented: Floats, normals: Floats) -> Demands:
        """For (P + Q, 3) probes as the rig leaves them, by what they meet as they are dented so far."""
        contacts = self._contacts(dented, normals)
        differences = contacts.differences

        def both(values: Floats) -> Floats:
            sums: Floats = values[contacts.probes] + contacts.others @ values
            return sums

        apart = np.linalg.norm(differences @ self._probes.points, axis=1)
        gaps = np.minimum(CONTACT_GAP * self._size, WEDGE * apart) - self._lacking[contacts.probes]
        in_fold = (1 - smoothstep(*FOLD_REACH, apart / self._size)) * np.maximum(both(self._may_fold) - 1, 0)
        depths = np.minimum(gaps - contacts.gaps(points), np.maximum(both(self._pressed), in_fold * both(self._folded)))
        depths *= both(self._own_compliances) / (both(self._compliances) + 1e-30)  # a partner takes the rest
        return Demands(differences[:, : self._count], contacts.normals, depths, contacts.trust, contacts.probes)

    def of_obstacles(self, points: Floats, normals: Floats, frame: int, scale: float) -> list[Demands]:
        """The world is `scale` times as large as the points have it."""
        soft, parts, near = np.flatnonzero(self._yielding), [], LOOKAHEAD * self._size
        points, normals, depths = scale * points[soft], normals[soft], 0.45 * scale * self._probes.thickness[soft]
        for number, obstacle in enumerate(self._obstacles, 1):
            facing = obstacle.facing(points, normals, depths, (frame, frame), max(depths.max(), near * scale))
            # What faces away from a surface is behind other skin, or already through it.
            trust = smoothstep(0.0, 0.4, -(facing.normals * normals[facing.which]).sum(1))
            kept = (trust > 0) & (facing.gaps < near * scale)
            probes, names = soft[facing.which[kept]], soft[facing.which[kept]] + number * len(self._pressed)
            sums = sparse.eye_array(self._count, format="csr")[probes]
            asked = np.minimum(-facing.gaps[kept] / scale, self._pressed[probes])
            parts.append(Demands(sums, facing.normals[kept], asked, trust[kept], names))
        return parts

    def _contacts(self, points: Floats, normals: Floats) -> SelfContacts:
        depth, gap = CONTACT_REACH * self._size, LOOKAHEAD * self._size
        return self._probes.contacts(points, normals, depth, gap, self._may_meet)

    def _may_meet(self, first: Ints, second: Ints) -> Bools:
        """A belt, a pad or a strap is worn on what is under it, and does not press that."""
        skin = self._skin
        may_meet: Bools = self._yielding[first] | self._yielding[second]
        own = np.flatnonzero(may_meet & (np.maximum(first, second) < self._count))
        own = own[skin.shells[first[own]] != skin.shells[second[own]]]
        first, second = first[own], second[own]
        apart = np.linalg.norm(skin.probes.points[first] - skin.probes.points[second], axis=1)
        shared = np.minimum(skin.weights[first], skin.weights[second]).sum(1)
        may_meet[own] = (apart > WORN_REACH * self._size) & (shared < WORN_WEIGHT)
        return may_meet
