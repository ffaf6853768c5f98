"""What each engine expects of a file."""

from dataclasses import dataclass

from ...core.errors import SuppleError
from ...core.settings import Settings, setting

PLAYED_INFLUENCES = 4  # bones on a vertex: by three.js, and by most engines unless they are told otherwise


@dataclass(frozen=True)
class Engine:
    label: str
    suffixes: tuple[str, ...]  # the first is the one that it prefers
    influences: int | None = PLAYED_INFLUENCES
    is_unreal_space: bool = False  # an FBX has Z up and centimetres; otherwise Y up and metres, as glTF always has
    has_rig_node: bool = True  # above the bones. Unreal would take it for the root bone
    has_controls: bool = False  # the hundreds of bones with which Rigify moves those that deform
    loop_mark: str = ""  # ends the name of a clip that loops
    reserved: str = ""  # letters that it does not allow in a clip's name
    loop_switch: str = ""  # where a loop must be turned on by hand


PLAIN = Engine("", (".glb", ".fbx"), influences=None, has_controls=True)
ENGINES = {
    "GLTF": Engine("glTF", (".glb",)),
    "GODOT": Engine("Godot", (".glb", ".fbx"), loop_mark="-loop", reserved="/:,["),
    "UNITY": Engine("Unity", (".fbx", ".glb"), reserved='/?<>\\:*|"', loop_switch="Loop Time"),
    "UNREAL": Engine(
        "Unreal",
        (".fbx", ".glb"),
        is_unreal_space=True,
        has_rig_node=False,
        reserved="\"' ,/.:|&!~@#(){}[]=;^%$`*?<>\\",
        loop_switch="Loop",
    ),
    "VRM": Engine("VRM", (".vrm",), has_controls=True),
}


@dataclass(frozen=True, kw_only=True)
class ExportSettings(Settings):
    engine: str = setting(
        "GLTF",
        "Engine",
        "Follow this engine's scale, axes, root, influences, clip names and loop marks",
        choices={
            "GLTF": ("glTF", "A .glb for three.js, Babylon.js, Bevy and other players"),
            "GODOT": ("Godot", "A .glb whose loops are marked by their names"),
            "UNITY": ("Unity", "An .fbx in metres, with Y up"),
            "UNREAL": ("Unreal", "An .fbx in centimetres, with Z up and one root bone"),
            "VRM": ("VRM", "A .vrm, and a .vrma for each clip"),
        },
    )
    keep_clips: bool = setting(True, "All Clips", "Export the character's other clips too")
    skin_tolerance: float = setting(
        1.0,
        "Skin Error (mm)",
        "How far the skin may move for the sake of fewer keys and smaller morph targets, in millimetres",
        bounds=(0.0, 10.0),
    )


def check_suffix(engine: Engine, name: str, suffix: str) -> None:
    if suffix.lower() not in engine.suffixes:
        raise SuppleError(f"{name!r} is no file for {engine.label}: end its name with {' or '.join(engine.suffixes)}")


def clip_names(engine: Engine, names: list[str], loops: list[bool]) -> list[str]:
    """As the engine takes them. Of two that it would confuse, the later is numbered."""
    allowed = str.maketrans(dict.fromkeys(engine.reserved, "_"))
    taken, marked = set[str](), []
    for name, is_loop in zip(names, loops, strict=True):
        name = unused_name(name.translate(allowed), taken)
        marked.append(name + engine.loop_mark * (is_loop and not name.lower().endswith(("-loop", "_loop"))))
    return marked


def unused_name(name: str, taken: set[str]) -> str:
    """Numbered if it is taken, as a file system would judge that. It is taken from then on."""
    numbered = (f"{name}_{number}" if number > 1 else name for number in range(1, len(taken) + 2))
    name = next(each for each in numbered if each.lower() not in taken)
    taken.add(name.lower())
    return name
