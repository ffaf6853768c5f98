"""The table in which a VRM file says which bone is which."""

import json
import struct

from ..humanoid.parts import SIDES

_LIMBS = {
    "Shoulder": "clavicle",
    "UpperArm": "upper_arm",
    "LowerArm": "forearm",
    "Hand": "hand",
    "UpperLeg": "thigh",
    "LowerLeg": "shin",
    "Foot": "foot",
    "Toes": "toe",
}
_PARTS = {"hips": "hips", "neck": "neck", "head": "head"} | {
    f"{word}{name}": f"{part}.{side}"
    for word, side in zip(("left", "right"), SIDES, strict=True)
    for name, part in _LIMBS.items()
}


def humanoid_table(contents: bytes) -> dict[str, str]:
    """Part to bone name, from VRM 0.x or 1.0. Empty if the file has no usable table, since it is only a hint."""
    try:
        (length,) = struct.unpack_from("<I", contents, 12)
        document = json.loads(contents[20 : 20 + length])
        extensions = document["extensions"]
        bones = (extensions.get("VRMC_vrm") or extensions["VRM"])["humanoid"]["humanBones"]
        rows = bones.items() if isinstance(bones, dict) else ((row["bone"], row) for row in bones)
        return {_PARTS[name]: str(document["nodes"][row["node"]]["name"]) for name, row in rows if name in _PARTS}
    except (struct.error, ValueError, LookupError, TypeError, AttributeError):
        return {}
