"""A biped and its moves, as arrays."""

from itertools import pairwise

import numpy as np
import roma
import torch
from scipy import sparse
from scipy.spatial.transform import Rotation
from torch.linalg import cross
from torch.nn.functional import normalize

from supple import Character, Figure, Motion
from supple.core.arrays import smoothstep, unit
from supple.humanoid.parts import ARM, LEG
from supple.rig.kinematics import ForwardKinematics
from tests.shapes import skeleton, tube


def biped(thigh=0.42, shoulder=0.18, arm_drop=0.0, spread=0.0, spine=2, named=False):
    """Facing -Y in a T-pose, unless the arms are dropped or the legs spread (radians). Returns it and its bones."""
    rows = {"hips": ("", (0, 0, thigh + 0.55))}
    top, names = thigh + 0.55, ["hips", *(f"spine{n}" for n in range(spine - 1)), "chest"]
    for number, (parent, name) in enumerate(pairwise(names), 1):
        rows[name] = parent, (0, 0, top + 0.3 * number / spine)
    rows |= {"neck": ("chest", (0, 0, top + 0.5)), "head": ("neck", (0, -0.01, top + 0.6))}
    for side, sign in (("L", 1), ("R", -1)):
        out, down = (
            np.array([sign * np.cos(arm_drop), 0, -np.sin(arm_drop)]),
            np.array([sign * np.sin(spread), 0, -np.cos(spread)]),
        )
        arm, hip = np.array([sign * shoulder, 0, top + 0.45]), np.array([sign * 0.1, 0, top - 0.05])
        ankle = hip + (thigh + 0.42) * down
        chains = (
            (
                "chest",
                {
                    "clavicle": arm * [0.2, 1, 1],
                    "upper_arm": arm,
                    "forearm": arm + 0.28 * out,
                    "hand": arm + 0.54 * out,
                },
            ),
            (
                "hips",
                {"thigh": hip, "shin": hip + thigh * down, "foot": ankle, "toe": ankle + 0.08 * down + [0, -0.14, 0]},
            ),
        )
        for parent, joints in chains:
            for part, place in joints.items():
                rows[f"{part}.{side}"], parent = (parent, place), f"{part}.{side}"
    bones = {name: index for index, name in enumerate(rows)}
    parents = [bones.get(parent, -1) for parent, _ in rows.values()]
    return Figure(
        "Biped", skeleton([place for _, place in rows.values()], parents, list(rows) if named else None)
    ), bones


def doll(waist=0.13):
    """The biped with a skin of tubes, one for the trunk and head and one for each limb. Returns it and its bones."""
    figure, bones = biped()
    heads, parts = figure.skeleton.heads, []
    profile = [0, 0.15, 0.35, 0.62, 0.7, 0.78, 0.9, 1], [0.1, 0.14, waist, 0.13, 0.05, 0.05, 0.1, 0.05]
    trunk = np.interp(np.linspace(0, 1, 40), *profile)
    shapes = [(("hips", "spine0", "chest", "neck", "head"), [0, 0, 0.85], [0, 0, 1.8], trunk)]
    for side, sign in (("L", 1), ("R", -1)):
        arm, leg = ([f"{part}.{side}" for part in limb] for limb in (ARM, LEG))
        shapes.append((arm, heads[bones[arm[0]]] * [0.6, 1, 1], [0.88 * sign, 0, 1.42], np.linspace(0.05, 0.03, 30)))
        shapes.append((leg, heads[bones[leg[0]]], [0.1 * sign, 0, 0.0], np.linspace(0.075, 0.04, 30)))
        shapes.append((leg[2:], [0.1 * sign, 0.05, 0.035], [0.1 * sign, -0.2, 0.035], [0.035] * 8))
    for names, start, stop, radii in shapes:
        vertices, triangles, _ = tube(start, stop, radii)
        chain, axis = [bones[name] for name in names], unit(np.subtract(stop, start))
        beyond = np.clip(0.5 + (vertices[:, None] - heads[chain[1:]]) @ axis / 0.08, 0, 1)
        weights = np.zeros((len(vertices), len(heads)))
        weights[:, chain] = -np.diff(beyond, prepend=1, append=0)
        parts.append((vertices, triangles + sum(len(part[0]) for part in parts), weights))
    vertices, triangles, weights = map(np.concatenate, zip(*parts, strict=True))
    return Character("Doll", figure.skeleton, vertices, triangles, sparse.csr_array(weights)), bones


def swing(start, stop):
    """(..., 3, 3) shortest rotations from one direction to another; undefined between opposite ones."""
    start, stop = normalize(start, dim=-1), normalize(stop, dim=-1)
    quaternions = torch.cat([cross(start, stop), 1 + (start * stop).sum(-1, keepdim=True)], -1)
    return roma.unitquat_to_rotmat(normalize(quaternions, dim=-1))


def two_bone_ik(base, middle, end, hinge, goal):
    """World rotations of the upper and the lower bone that bring `end` to `goal`, or as near as it can get.

    The limb bends in the plane that it is already in; about `hinge` where it is straight. All inputs are (..., 3).
    """
    upper, lower = middle - base, end - middle
    a, b = upper.norm(dim=-1, keepdim=True), lower.norm(dim=-1, keepdim=True)
    normal = cross(upper, lower) / (a * b)
    # An overstretched limb must not bend further backwards, so the normal keeps to the hinge's side.
    side = torch.where(((normal * hinge).sum(-1, keepdim=True) < 0) & (normal.norm(dim=-1, keepdim=True) < 0.3), -1, 1)
    axis = normalize(side * normal + 0.02 * hinge, dim=-1)

    def flatten(vector):
        along = (vector * axis).sum(-1, keepdim=True)
        return vector - along * axis, along

    (upper_flat, upper_along), (lower_flat, lower_along) = flatten(upper), flatten(lower)
    a, b = upper_flat.norm(dim=-1, keepdim=True), lower_flat.norm(dim=-1, keepdim=True)
    bend = torch.atan2(
        (cross(upper_flat, lower_flat) * axis).sum(-1, keepdim=True), (upper_flat * lower_flat).sum(-1, keepdim=True)
    )
    reach = (goal - base).square().sum(-1, keepdim=True) - (upper_along + lower_along).square()
    wanted = torch.acos(((reach - a * a - b * b) / (2 * a * b)).clamp(-0.98, 1 - 1e-6))
    flex = roma.rotvec_to_rotmat(axis * (wanted - bend))
    aim = swing(upper + (flex @ lower[..., None])[..., 0], goal - base)
    return aim, aim @ flex


def perform(figure, bones, path, turns=(), planted=False, fps=30.0):
    """`path` is (F, 3) offsets of the hips and `turns` local rotation vectors by bone. Planted feet stay at rest."""
    heads, count = figure.skeleton.heads, len(path)
    local = np.tile(np.eye(3), (count, len(heads), 1, 1))
    for name, vectors in dict(turns).items():
        local[:, bones[name]] = Rotation.from_rotvec(np.broadcast_to(vectors, (count, 3)).copy()).as_matrix()
    kinematics = ForwardKinematics(figure.skeleton.parents, heads, torch.device("cpu"))
    pose = kinematics(torch.tensor(local).float(), torch.tensor(heads[0] + path).float())
    for side in "LR" if planted else "":
        leg = [bones[f"{part}.{side}"] for part in ("thigh", "shin", "foot")]
        goal = torch.tensor(heads[leg[2]]).float()
        pose.rotations[:, leg[0]], pose.rotations[:, leg[1]] = two_bone_ik(
            *pose.joints[:, leg].unbind(1), torch.eye(3)[0], goal
        )
        pose = kinematics.place(pose.rotations, pose.joints[:, 0])
    transforms = np.tile(np.eye(4), (count, len(heads), 1, 1))
    transforms[..., :3, :3] = pose.rotations.numpy()
    transforms[..., :3, 3] = pose.joints.numpy() - np.einsum("fbij,bj->fbi", transforms[..., :3, :3], heads)
    return Motion("Move", transforms, fps)


def sway(figure, bones, frames=50, period=37.0):
    """Swaying hips over planted feet, with waving arms."""
    phase = 2 * np.pi * np.arange(frames) / period
    path = np.column_stack([0.12 * np.sin(phase), 0.05 * np.cos(phase), -0.08 + 0.03 * np.sin(2 * phase)])
    turns = {"chest": np.outer(np.sin(phase), [0.1, 0, 0.3])}
    for side, sign in (("L", 1), ("R", -1)):
        turns[f"upper_arm.{side}"] = np.outer(0.6 + 0.4 * np.sin(phase), [0, sign, 0])
        turns[f"forearm.{side}"] = np.outer(0.6 + 0.3 * np.cos(phase), [0, 0, -sign])
    return perform(figure, bones, path, turns, planted=True)


def posed_joints(result, figure):
    """(F, B, 3); NaN for the bones that the result does not drive."""
    joints = np.full((len(result.transforms), len(figure.skeleton.names), 3), np.nan)
    moved = np.einsum("fbij,bj->fbi", result.transforms[..., :3, :3], figure.skeleton.heads[result.bones])
    joints[:, result.bones] = moved + result.transforms[..., :3, 3]
    return joints


def walk(figure, bones, frames=90, period=34, stride=1.1):
    """Along -Y, with each foot flat and still for 60% of a cycle."""
    times, heads = np.arange(frames) / period, figure.skeleton.heads
    path = np.column_stack(
        [0.02 * np.sin(2 * np.pi * times), -stride * times, -0.07 + 0.015 * np.cos(4 * np.pi * (times - 0.3))]
    )
    turns = {}
    for side, sign in (("L", 1), ("R", -1)):
        swung = Rotation.from_rotvec(np.outer(-0.3 * sign * np.cos(2 * np.pi * times), [-1, 0, 0]))
        turns[f"upper_arm.{side}"] = (swung * Rotation.from_rotvec([0, 1.35 * sign, 0])).as_rotvec()
        turns[f"forearm.{side}"] = [0, 0, -0.5 * sign]
    rotations = torch.tensor(perform(figure, bones, path, turns).transforms[..., :3, :3]).float()
    kinematics = ForwardKinematics(figure.skeleton.parents, heads, torch.device("cpu"))
    pose = kinematics.place(rotations, torch.tensor(heads[0] + path).float())
    for side, lag in (("L", 0.0), ("R", 0.5)):
        leg, (cycle, phase) = [bones[f"{part}.{side}"] for part in LEG], np.divmod(times + lag, 1)
        swing = smoothstep(0.6, 1.0, phase)
        steps = np.column_stack([0 * swing, -stride * (cycle + swing + 0.3 - lag), 0.08 * np.sin(np.pi * swing)])
        goal = torch.tensor(heads[leg[2]] + steps).float()
        rotations[:, leg[0]], rotations[:, leg[1]] = two_bone_ik(*pose.joints[:, leg].unbind(1), torch.eye(3)[0], goal)
    joints = kinematics.place(rotations, pose.joints[:, 0]).joints
    return Motion("Walk", figure.transforms(rotations.double().numpy(), joints.numpy()), 30.0)
