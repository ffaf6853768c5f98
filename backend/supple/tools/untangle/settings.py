"""What a user can choose about untangling."""

from dataclasses import dataclass

from ...core.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class UntangleSettings(Settings):
    strength: float = setting(1.0, "Strength", "How much of the correction to apply", bounds=(0.0, 1.0))
    clearance: float = setting(
        0.0, "Clearance", "Gap to keep between body parts, in hundredths of the character's size", bounds=(0.0, 4.0)
    )
    method: str = setting(
        "AUTO",
        "Method",
        "What finds the way out",
        choices={
            "AUTO": ("Automatic", "The mesh, led by the learned field if there is one"),
            "GEOMETRY": ("Mesh Only", "Leave the learned field out"),
            "FIELD": ("Field Only", "The learned field alone, as in PoseShield: less exact, and moves the body more"),
        },
    )
