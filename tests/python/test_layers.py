"""The folders include each other only as the table in docs/architecture.md allows."""

import collections
import functools
import graphlib
import os
import re

from conftest import ROOT

TABLE = re.findall(
    r"^\| `(include/balun|src/\w+|hosts)` \|", (ROOT / "docs/architecture.md").read_text(), re.M
)
PUBLIC_ONLY = TABLE[TABLE.index("src/blocks") :]


@functools.cache
def includes():
    """Each file of the library or a host, with each of our headers that it includes."""
    paths = [path for folder in TABLE for path in (ROOT / folder).rglob("*")]
    files = {path.relative_to(ROOT) for path in paths if path.suffix in (".c", ".cc", ".h")}
    pairs = []
    for file in sorted(files):
        for name in re.findall(r'^#include "(.*)"', (ROOT / file).read_text(), re.M):
            places = [ROOT / folder / name for folder in (*file.parents, "src", "include")]
            found = next(filter(os.path.exists, places), None)
            if found:
                pairs.append((file, found.resolve().relative_to(ROOT.resolve())))
    return pairs


def folder_of(path):
    return next(folder for folder in TABLE if path.is_relative_to(folder))


def is_allowed(user, used):
    if user == used or used == "include/balun":
        return True
    if user in PUBLIC_ONLY:
        return used == "src/base" and user != "hosts"
    return TABLE.index(used) < TABLE.index(user)


def test_the_table_lists_every_folder():
    folders = {f"src/{path.name}" for path in (ROOT / "src").iterdir() if any(path.rglob("*.c"))}
    assert folders == {folder for folder in TABLE if folder.startswith("src/")}


def test_a_folder_includes_only_what_it_may():
    assert len(includes()) > 500
    assert not [
        f"{file} includes {header}"
        for file, header in includes()
        if not is_allowed(folder_of(file), folder_of(header))
    ]


def test_subfolders_include_each_other_one_way():
    needs = collections.defaultdict(set)
    for file, header in includes():
        for depth, (a, b) in enumerate(zip(file.parent.parts, header.parent.parts, strict=False)):
            if a != b:
                needs[file.parts[: depth + 1]].add(header.parts[: depth + 1])
                break
    assert list(graphlib.TopologicalSorter(needs).static_order())  # which raises on a cycle
