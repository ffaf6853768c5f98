"""Nested lists and dictionaries, as JSON and pickles hold them."""

import json
from typing import Any

import numpy as np

from ...core.arrays import Floats
from .contents import Contents, decode, plain_key
from .names import names_a_body

_NAME_KEYS = ("name", "joint", "label")
_PLACE_KEYS = ("position", "pos", "location", "xyz")


def parse_json(data: bytes) -> Contents:
    return gather(json.loads(decode(data)))


def gather(document: Any) -> Contents:
    """Every array within, by its path of keys. A list of like dictionaries gives an array for each of their keys."""
    found = _arrays(document)
    joints = {key: names for key, (_, names) in found.items() if names}
    return Contents({key: values for key, (values, _) in found.items()}, joints)


_Found = dict[str, tuple[Floats, tuple[str, ...]]]  # with the names of the joints along the last axis but one


def _arrays(node: Any) -> _Found:
    if isinstance(node, dict):
        return _from_dictionary(node)
    if isinstance(node, list):
        return _from_list(node)
    return {} if node is None else {"": (np.asarray(node), ())}


def _from_dictionary(node: dict[str, Any]) -> _Found:
    fields = {key.lower(): value for key, value in node.items()}
    if {"x", "y", "z"} <= fields.keys():
        return {"": (np.stack([np.array(fields[axis], float) for axis in "xyz"], -1), ())}
    if len(node) < 6 and (place := next((key for key in _PLACE_KEYS if key in fields), None)):
        inner = _arrays(fields[place])
        if "" in inner and inner[""][0].shape == (3,):
            return inner
    if len(node) > 3 and all(key.isdecimal() for key in node):
        return _from_list([node[key] for key in sorted(node, key=int)])
    parts = {key: _arrays(value) for key, value in node.items()}
    points = {key: part[""][0] for key, part in parts.items() if "" in part and part[""][0].shape[-1:] in ((3,), (4,))}
    found: _Found = {}
    if len(points) > 3 and (len(points) > 11 or names_a_body(list(points))):
        found[""] = np.stack([values[..., :3] for values in points.values()], -2), tuple(points)
        parts = {key: part for key, part in parts.items() if key not in points}
    return found | {f"{key}/{inner}".strip("/"): entry for key, part in parts.items() for inner, entry in part.items()}


def _from_list(node: list[Any]) -> _Found:
    if not any(isinstance(each, dict | list | np.ndarray) for each in node):
        is_text = any(isinstance(each, str) for each in node)
        return {"": (np.array(node, str if is_text else float), ())} if node else {}
    if isinstance(node[0], dict) and (key := next((k for k in node[0] if plain_key(k) in _NAME_KEYS), None)):
        by_name = {str(each.get(key)): each for each in node if isinstance(each, dict)}
        if len(by_name) == len(node) > 3:
            return _from_dictionary(by_name)
    parts = [_arrays(each) for each in node]
    keys = dict.fromkeys(key for part in parts for key in part)
    return {key: entry for key in keys if (entry := _stacked([part.get(key) for part in parts]))}


def _stacked(entries: list[tuple[Floats, tuple[str, ...]] | None]) -> tuple[Floats, tuple[str, ...]] | None:
    """With NaN for the frames and joints that are missing. None if they do not stack."""
    present = [entry for entry in entries if entry]
    if any(values.dtype.kind not in "iuf" for values, _ in present):
        return None
    names = tuple(dict.fromkeys(name for _, own in present for name in own))
    shape = max((values.shape for values, _ in present), key=lambda shape: (len(shape), shape))
    stack = np.full((len(entries), *((*shape[:-2], len(names), 3) if names else shape)), np.nan)
    for row, entry in zip(range(len(stack)), entries, strict=True):
        if entry and entry[1] and entry[0].shape[:-2] == shape[:-2]:
            stack[row][..., [names.index(name) for name in entry[1]], :] = entry[0]
        elif entry and entry[0].shape == stack.shape[1:]:
            stack[row] = entry[0]
        elif entry and not np.isnan(entry[0]).all():
            return None
    return stack, names
