"""The plain copy of a performance onto the target, before any contact is held."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from ...core.arrays import UP, Floats
from ...core.linalg.tensors import to_tensor
from ...humanoid.parts import SIDES, pair
from ...humanoid.stance import Stance, frame_from
from ...learned.fitting.body import CONTACTS
from ...learned.fitting.fit import FittedBody
from ...rig.character import Character
from ...rig.clip import Clip, Contact
from ...rig.rotations import rigid_transforms, transform_points, turn_vectors
from .ground import Ground
from .mapping import Mapping
from .performer import Performer, prepare_performer
from .proxy import Proxy
from .settings import RetargetSettings
from .transfer import PoseTransfer
from .treadmill import find_treadmill


@dataclass(frozen=True)
class Copy:
    performer: Performer
    ground: Ground
    proxy: Proxy
    clip: Clip  # of the proxy's bones, on the performer's frames
    has_own_place: bool  # a set or a partner says where it takes place, so nothing may move it to the origin
    belt: Floats  # (F, 3) travel that was added to a walk in place so that its feet stand still; zero for any other


def copy_pose(
    source: FittedBody,
    target: Character,
    mapping: Mapping,
    settings: RetargetSettings,
    fps: float | None,
    contacts: list[Contact] | None,
    device: torch.device,
    notes: list[str],
    *,
    has_own_place: bool = False,
) -> Copy:
    motion = source.motion
    performer = prepare_performer(source.figure, mapping.source, mapping.four_legged, motion, fps or motion.fps)
    treadmill = None if has_own_place else find_treadmill(performer)
    belt = treadmill.travel if treadmill else np.zeros((len(performer.joints), 3))
    performer = performer.moved(belt)
    ground, stance = Ground(performer), Stance(target, mapping.target, target.skeleton.heads, mapping.four_legged)
    if contacts is None:
        judged = () if source.planted is None else source.planted[np.rint(performer.source_frames).astype(int)].T
        contacts = ground.find_contacts(treadmill.planted if treadmill else dict(zip(CONTACTS, judged, strict=False)))
    transfer = PoseTransfer(performer, ground, stance, mapping, settings.arm_spacing, device)
    proxy, pose = transfer.proxy, transfer(to_tensor(performer.rotations, device))
    hips = performer.joints[:, pair(mapping.source, "thigh")].mean(1)
    standing = [*performer.origin[:2], ground.floor + performer.stance.ankle_height]
    pose[..., :3, 3] += transfer.path(hips - standing, performer.stance.leg_length)[:, None]
    belt = belt * stance.leg_length / performer.stance.leg_length
    if settings.placement == "CHARACTER":
        move = _move_to_character(proxy, pose)
        pose, belt = move @ pose, turn_vectors(move, belt)
    return Copy(
        performer, ground, proxy, replace(performer.clip, transforms=pose, contacts=contacts), has_own_place, belt
    )


def _move_to_character(proxy: Proxy, transforms: Floats) -> Floats:
    """(4, 4) that brings the first frame to where the character stands, facing as it does."""
    thighs = [proxy.part(f"thigh.{side}") for side in SIDES]
    hips = transform_points(transforms[0, thighs], proxy.tree.heads[thighs])
    turn = frame_from(UP, proxy.stance.body[:, 0]) @ frame_from(UP, hips[0] - hips[1]).T
    return rigid_transforms(turn, hips.mean(0) * [1, 1, 0], proxy.stance.middle("thigh") * [1, 1, 0])
