"""What a user can choose about a soft body."""

from dataclasses import dataclass

from ...core.settings import setting
from ...learned.skinning.settings import HandleSettings


@dataclass(frozen=True)
class Preset:
    description: str
    # How far its own weight would bend it, in its sizes. That sets the modulus, so a preset suits any shape and scale.
    sag: float
    poisson: float
    density: float  # kg/m³
    damping_ratio: float


PRESETS = {
    "JELLY": Preset("Squashes far and wobbles on", 0.022, 0.45, 1050.0, 0.07),
    "RUBBER": Preset("Firm and bouncy", 0.004, 0.45, 1100.0, 0.04),
    "FOAM": Preset("Light; squeezes without bulging", 0.01, 0.1, 250.0, 0.25),
    "PLUSH": Preset("Floppy; lands with a thud", 0.018, 0.25, 400.0, 0.5),
    "RIGID": Preset("Does not bend, but falls, tumbles and is pushed", 1e-5, 0.3, 700.0, 1.0),
}
_CUSTOM_DAMPING_RATIO = 0.1


@dataclass(frozen=True, kw_only=True)
class SoftSettings(HandleSettings):
    preset: str = setting(
        "JELLY",
        "Material",
        "What it is made of. The sliders multiply its values",
        choices={name: (name.title(), preset.description) for name, preset in PRESETS.items()}
        | {"CUSTOM": ("Physical", "Young's modulus, Poisson's ratio and density, with one unit as one metre")},
    )
    softness: float = setting(
        1.0, "Softness", "A softer body bends further and wobbles more slowly", bounds=(0.05, 10.0)
    )
    damping: float = setting(1.0, "Damping", "Higher values stop the wobble sooner", bounds=(0.0, 20.0))
    friction: float = setting(0.5, "Friction", "0 slides like ice; 1 holds on a slope of 45 degrees", bounds=(0.0, 2.0))
    self_collision: bool = setting(
        False,
        "Self-collision",
        "Its parts rest on each other, instead of passing through. The simulation takes longer",
    )
    young: float = setting(
        1e5,
        "Young's Modulus",
        "Stiffness in pascals: about 10,000 for jelly, 1,000,000 for rubber",
        bounds=(10.0, 1e10),
    )
    poisson: float = setting(
        0.45, "Poisson's Ratio", "How much it bulges when squeezed. Near 0.5 it keeps its volume", bounds=(0.0, 0.495)
    )
    density: float = setting(1000.0, "Density", "In kilograms per cubic metre", bounds=(0.1, 1e5))

    @property
    def material(self) -> Preset:
        """A custom one has no sag, for its modulus is given."""
        return PRESETS.get(self.preset) or Preset("", 0.0, self.poisson, self.density, _CUSTOM_DAMPING_RATIO)
