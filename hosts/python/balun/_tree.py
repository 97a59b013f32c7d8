"""The nesting of an engine's arguments and results, in a form that needs neither JAX nor pickle.

A tree is JSON data: "*" for an array, null for None, and otherwise an object whose "kind" is tuple,
list, dict or namedtuple, with its "children" and, for the last two, their "keys".
"""

import collections
import functools
from collections.abc import Iterator, Mapping
from typing import Any

from balun._core import Error

Tree = Any
LEAF = "*"


def node(kind: str, children: list[Tree], **details: object) -> Tree:
    return {"kind": kind, "children": children, **details}


def count_leaves(tree: Tree) -> int:
    if tree is None or tree == LEAF:
        return int(tree == LEAF)
    return sum(map(count_leaves, tree["children"]))


def flatten(tree: Tree, value: Any, place: str) -> Iterator[object]:
    """The arrays in `value`, which has to be nested like `tree`. `place` names it in messages."""
    if tree == LEAF:
        yield value
    elif tree is None:
        if value is not None:
            raise Error(f"{place}: expected None, got {_describe(value)}")
    else:
        for key, child in zip(_matching_keys(tree, value, place), tree["children"], strict=True):
            yield from flatten(child, value[key], f"{place}[{key!r}]")


def _matching_keys(tree: Tree, value: Any, place: str) -> Any:
    if tree["kind"] == "dict":
        if isinstance(value, Mapping) and set(value) == set(tree["keys"]):
            return tree["keys"]
        raise Error(f"{place}: expected a dict with keys {tree['keys']}, got {_describe(value)}")

    count = len(tree["children"])
    fields = getattr(value, "_fields", None)
    if fields and list(fields) != tree.get("keys", list(fields)):
        raise Error(f"{place}: expected the fields {tree['keys']}, got {list(fields)}")
    if isinstance(value, tuple | list) and len(value) == count:
        return range(count)
    raise Error(f"{place}: expected a {tree['kind']} of {count}, got {_describe(value)}")


def _describe(value: object) -> str:
    if isinstance(value, Mapping):
        return f"a dict with keys {list(value)}"
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of {len(value)}"
    return type(value).__name__


def unflatten(tree: Tree, leaves: Iterator[object]) -> Any:
    if tree is None or tree == LEAF:
        return tree and next(leaves)

    children = [unflatten(child, leaves) for child in tree["children"]]
    match tree["kind"]:
        case "list":
            return children
        case "dict":
            return dict(zip(tree["keys"], children, strict=True))
        case "namedtuple":
            return _namedtuple(tree["name"], tuple(tree["keys"]))(*children)
    return tuple(children)


@functools.cache
def _namedtuple(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name, fields, rename=True)
