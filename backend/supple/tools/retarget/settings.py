"""What a user can choose about a retarget."""

from dataclasses import dataclass

from ...core.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class RetargetSettings(Settings):
    contacts: bool = setting(
        True, "Hold Contacts", "Keep planted feet, hands and knees in place, and the body out of the floor"
    )
    arm_spacing: float = setting(
        0.0, "Arm Spacing", "Degrees by which to hold the arms away from the body", bounds=(-45.0, 60.0)
    )
    root_motion: str = setting(
        "HIPS",
        "Root Motion",
        "What carries the character's travel",
        choices={
            "HIPS": ("Hips", "The hips travel"),
            "ROOT": ("Root Bone", "The bone above the hips travels along the floor, as game engines expect"),
            "IN_PLACE": ("In Place", "Leave the travel out"),
        },
    )
    root_turn: bool = setting(
        False, "Root Turn", "The heading goes where the travel goes, and the clip starts at the origin, facing forwards"
    )
    make_loop: bool = setting(False, "Make Loop", "Cut the best cycle out of the clip, and close it")
    relax_hands: bool = setting(
        False, "Relax Hands", "Curl the fingers loosely where the source has no finger motion, instead of the rest pose"
    )
    placement: str = setting(
        "CLIP",
        "Path",
        "Where the performance takes place",
        choices={
            "CLIP": ("As in the Clip", "Follow the clip's path and heading, from the character's origin"),
            "CHARACTER": ("From the Character", "Start where the character stands, facing the way that it faces"),
        },
    )
    solver: str = setting(
        "AUTO",
        "Method",
        "How the source's pose is read",
        choices={
            "AUTO": ("Automatic", "The network for noisy or hip-centred joint positions, and Direct for all else"),
            "DIRECT": ("Direct", "Copy an armature's rotations; fit joint positions by smoothing and analytic IK"),
            "NEURAL": ("Network", "Pass the joints through the Neural Kinematic Network, which takes noise out"),
        },
    )
