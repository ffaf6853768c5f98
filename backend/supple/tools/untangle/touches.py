"""Keeping a hand with what it touches: its own body, the other hand, a prop that both hold, or a partner."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ...core.arrays import Bools, Floats, Ints, runs, smoothstep
from ...core.progress import Job, Progress
from ...geometry.surface import far_apart
from ...posing.tasks import Task
from ...posing.timeline import Timeline
from ...rig.clip import Contact
from .body_clip import BodyClip
from .detector import Detector
from .tuning import CONTACT_EASE, CONTACT_WEIGHT, LOST_GAP, LOST_PLACE, SAMPLE_SPACING


@dataclass(frozen=True)
class Touch:
    """All contacts of one hand with one thing."""

    contact: Contact  # the first of them
    hand: int  # a segment
    touched: Ints  # segments
    during: Bools  # (F,)

    @property
    def is_on_skin(self) -> bool:
        return not self.contact.partner and self.contact.on != "prop"


@dataclass(frozen=True)
class Meeting:
    """Where a hand is nearest to what it touches, on each of F frames that were looked at."""

    points: Floats  # (F, 3)
    anchors: Ints  # (F,) the segment that it meets
    gaps: Floats  # (F,)


class Touches:
    def __init__(self, detector: Detector, poses: BodyClip, contacts: Sequence[Contact], fps: float) -> None:
        self._detector, self._poses, self._ease = detector, poses, CONTACT_EASE * fps
        segments, found = poses.segments, dict[tuple[str, str, str], Touch]()
        for contact in contacts:
            hand, touched = segments.of_parts.get(contact.part), self._segments_of(contact)
            if hand and len(touched) and (detector.body.sample_pieces == hand).any():
                new = Touch(contact, hand, touched, np.zeros(len(poses), bool))
                found.setdefault((contact.part, contact.on, contact.partner), new).during[contact.frames] = True
        self.touches = [touch for touch in found.values() if touch.during.any()]
        self._meetings: list[Meeting] = []
        self._tasks: list[list[Task]] = []

    @property
    def gripping(self) -> Bools:
        """(F,) both hands hold one prop."""
        grips = (self._nearness(touch) > 0 for touch in self.touches if touch.contact.on == "prop")
        return np.any([np.zeros(len(self._poses), bool), *grips], 0)

    def tasks(self, timeline: Timeline) -> Job[list[Task]]:
        """Each hand keeps its place on what it touches. A grip keeps its turn too."""
        self._meetings = yield from self._meet(np.zeros(self._poses.joints.lowest.shape))
        self._tasks = []
        for touch, meeting in zip(self.touches, self._meetings, strict=True):
            # By ratios, for it is against far smaller weights that this one must come and go.
            nearness = self._nearness(touch, timeline.is_loop)[:, None]
            weights, points = (nearness > 0) * CONTACT_WEIGHT**nearness, [meeting.points]
            if touch.contact.on == "prop":
                points = list(self._corners(touch.hand).swapaxes(0, 1))
            self._tasks.append([Task(touch.hand, each, each, weights, anchors=meeting.anchors) for each in points])
        return [task for tasks in self._tasks for task in tasks]

    def lost(self, angles: Floats) -> Job[list[Contact]]:
        """The stretches that have opened or slipped under the clip's (F, D) angles."""
        if not self._tasks:
            return []
        lost, joints = list[Contact](), self._poses.joints
        for touch, tasks, before, after in zip(
            self.touches, self._tasks, self._meetings, (yield from self._meet(angles)), strict=True
        ):
            frames, is_lost = np.flatnonzero(touch.during), np.zeros_like(touch.during)
            pose = joints.configure(frames, angles[frames])
            slips = np.max([np.linalg.norm(task.linearise(joints, frames, pose)[0], axis=1) for task in tasks], 0)
            is_lost[frames] = slips > LOST_PLACE / (1 if touch.is_on_skin else 2)
            is_lost |= touch.during & (after.gaps > before.gaps + LOST_GAP)
            part, on, partner = touch.contact.part, touch.contact.on, touch.contact.partner
            lost += [Contact(part, run.start, run.stop - 1, on, partner) for run in runs(is_lost)]
        return sorted(lost, key=lambda contact: contact.first)

    def _segments_of(self, contact: Contact) -> Ints:
        segments = self._poses.segments
        if contact.partner:
            return np.array([segments.world])
        if contact.on == "trunk":
            return np.flatnonzero(segments.is_trunk)
        other_hand = "hand.L" if contact.part == "hand.R" else "hand.R"
        part = other_hand if contact.on == "prop" else contact.on
        return np.array([segments.of_parts[part]] if part in segments.of_parts else [], int)

    def _nearness(self, touch: Touch, is_loop: bool = True) -> Floats:
        """(F,) 1 during a touch, falling to 0 before and after it."""
        laps = 3 if is_loop else 1
        away = ndimage.distance_transform_edt(~np.tile(touch.during, laps)).reshape(laps, -1)[laps // 2]
        return 1 - smoothstep(0.0, self._ease + 1, away)

    def _corners(self, hand: int) -> Floats:
        """(F, 3, 3) points that are far apart on a hand."""
        body = self._detector.body
        samples = body.sampling[np.flatnonzero(body.sample_pieces == hand)] @ body.vertices
        transforms = self._poses.transforms[:, body.segments.bones[hand]]
        corners: Floats = samples[far_apart(samples, 3)] @ transforms[:, :3, :3].swapaxes(1, 2)
        return corners + transforms[:, None, :3, 3]

    def _meet(self, angles: Floats) -> Job[list[Meeting]]:
        body, count = self._detector.body, len(self._poses)
        meetings = [
            Meeting(np.zeros((count, 3)), np.full(count, touch.touched[0]), np.zeros(count)) for touch in self.touches
        ]
        wanted = np.reshape([self._nearness(touch) > 0 for touch in self.touches], (-1, count))
        for frames, _, transforms in self._poses.batches(np.flatnonzero(wanted.any(0)), angles, self._detector.batch):
            yield Progress(frames[0] / count, "Measuring the touches")
            samples = self._detector.samples(transforms, self._poses.key_values[frames])
            for touch, meeting, is_wanted in zip(self.touches, meetings, wanted, strict=True):
                others = np.flatnonzero(np.isin(body.sample_pieces, touch.touched) & touch.is_on_skin)
                for column, frame in zip(np.flatnonzero(is_wanted[frames]), frames[is_wanted[frames]], strict=True):
                    hand = samples[body.sample_pieces == touch.hand, column]
                    meeting.points[frame] = hand.mean(0)
                    if len(others):
                        tree = KDTree(samples[others, column], balanced_tree=False, compact_nodes=False)
                        gaps, nearest = tree.query(hand)
                        shares = np.exp((gaps.min() - gaps) / SAMPLE_SPACING)
                        meeting.points[frame], meeting.gaps[frame] = shares @ hand / shares.sum(), gaps.min()
                        meeting.anchors[frame] = body.sample_pieces[others[nearest[gaps.argmin()]]]
        return meetings
