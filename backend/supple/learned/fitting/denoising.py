"""Taking the noise out of a clip on its own skeleton, by the network.

The network knows only the fixed joints. So each bone keeps how it turns relative to the fixed joint that carries it,
less the noise in that. Fingers, twists and the rig's own posture stay, and a clean clip comes back as it was.
"""

from dataclasses import replace

import numpy as np
import torch

from ...core.linalg.smoothing import without_noise
from ...core.progress import Job
from ...humanoid.parts import Parts, joined_parents
from ...io.tracks.track import JointTrack
from ...rig.character import Character
from ...rig.clip import Clip
from ...rig.rotations import nearest_rotations, turn_vectors
from .body import JOINTS, PARTS
from .fit import FittedBody, fit_body
from .sources import point_bones, track_names


def denoise_motion(
    figure: Character, parts: Parts, motion: Clip, device: torch.device, notes: list[str]
) -> Job[FittedBody]:
    joints, bones = figure.joints(motion), point_bones(figure, parts)
    track = JointTrack(motion.name, track_names(bones), joints[:, list(bones.values())], motion.fps)
    body = yield from fit_body(track, "NEURAL", device, notes, finds_travel=False)
    fixed = {bone: PARTS[part] for part, bone in parts.items() if part in PARTS}
    fixed |= {bones["spine"]: JOINTS.index("spine")} if bones.get("spine") not in (None, *fixed) else {}
    lineages = ([bone, *figure.skeleton.ancestors(bone)] for bone in range(len(figure.skeleton.names)))
    carriers = np.array([next((fixed[bone] for bone in lineage if bone in fixed), -1) for lineage in lineages])

    rotations = nearest_rotations(motion.transforms[..., :3, :3])
    carried = np.where((carriers >= 0)[:, None, None], body.motion.transforms[:, carriers, :3, :3], np.eye(3))
    steady = carried @ nearest_rotations(without_noise(carried.swapaxes(-1, -2) @ rotations))

    parents, hips, root = joined_parents(figure, parts), parts["hips"], body.figure.joints(body.motion)[:, 0]
    offsets = without_noise(turn_vectors(rotations[:, parents].swapaxes(-1, -2), joints - joints[:, parents]))
    places = without_noise(joints)
    places[:, hips] = root + without_noise((joints[:, hips] - root)[:, None])[:, 0]
    pending = [hips]
    for parent in pending:
        for bone in np.flatnonzero(parents == parent).tolist():
            places[:, bone] = places[:, parent] + turn_vectors(steady[:, parent], offsets[:, bone])
            pending.append(bone)
    # The network may hold a toe a few frames too long. A clean clip's own speeds say better when it lifts.
    calmed = replace(motion, transforms=figure.transforms(steady, places))
    return replace(body, figure=figure, motion=calmed, planted=body.planted if body.is_noisy else None)
