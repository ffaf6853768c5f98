"""What a bone's name suggests. Only ever a hint: the skeleton's structure decides."""

import re

_NOISE = {"def", "org", "cc", "base", "j", "bip", "c", "b", "mixamorig", "bone", "jnt", "joint"}
_SIDES = {"l": "L", "left": "L", "r": "R", "right": "R"}
_SPELLINGS = {
    "head": "head",
    "neck": "neck|lowerneck",
    "tail": "tail",
    "upper_arm": "upperarm|uparm|arm|shldr|shldrbend|armupper",
    "forearm": "forearm|lowerarm|loarm|elbow|forearmbend|armlower",
    "hand": "hand|wrist|fist",
    "thigh": "thigh|upleg|upperleg|thighbend|legupper",
    "shin": "shin|calf|lowerleg|loleg|knee|leglower",
    "foot": "foot|ankle",
    "toe": "toes?|toebase|ball",
    "thumb": "(hand)?thumb",
    "helper": ".*(twist|roll|share).*",
}
_CONTROLS = {"ik", "pole", "ctrl", "control", "target", "mch", "prop", "weapon"}


def name_words(name: str) -> list[str]:
    """'mixamorig:LeftUpLeg_01' gives left, up, leg."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name.rpartition(":")[2])]


def side_of(name: str) -> str | None:
    return next((_SIDES[word] for word in name_words(name) if word in _SIDES), None)


def part_of(name: str) -> str | None:
    """A part's name without its side. The second bone of a numbered pair is a twist bone, not the part."""
    stem = "".join(word for word in name_words(name) if word not in _NOISE and word not in _SIDES)
    part = next((part for part, spellings in _SPELLINGS.items() if re.fullmatch(spellings, stem)), None)
    is_second = part in {"upper_arm", "forearm", "thigh", "shin"} and re.search(r"[a-z]02[._][LR]|\.001$", name)
    return "helper" if is_second else part


def is_wing(name: str) -> bool:
    return not {"wing", "wings"}.isdisjoint(name_words(name))


def is_control(name: str) -> bool:
    return not _CONTROLS.isdisjoint(name_words(name))
