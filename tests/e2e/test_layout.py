"""The one-way order of folders, as docs/architecture.md draws it."""

import graphlib
import re

from support import SOURCE_DIR

SRC = SOURCE_DIR / "src"


def allowed_folders():
    """Each folder may use those that both halves share, and those above it in its own half."""
    drawing = (SOURCE_DIR / "docs" / "architecture.md").read_text().split("```")[1]
    parts = (re.findall(r"^src/(\w+/\w+)/", part, re.M) for part in drawing.split("\n\n"))
    shared, *halves = filter(None, parts)
    allowed = {folder: set(shared[: i + 1]) for i, folder in enumerate(shared)}
    for half in halves:
        allowed |= {folder: {*shared, *half[: i + 1]} for i, folder in enumerate(half)}
    return allowed


def includes():
    """Pairs of a file and what it includes, both from src/."""
    pairs = [
        (str(path.relative_to(SRC)), used)
        for path in SRC.rglob("*.[ch]")
        for used in re.findall(r'^#\s*include "(?!tacho[/.])([^"]+)"', path.read_text(), re.M)
    ]
    assert len(pairs) > 500
    return pairs


def folder_of(path):
    return "/".join(path.split("/")[:2])


def test_every_folder_is_in_the_drawing():
    assert {str(path.relative_to(SRC)) for path in SRC.glob("*/*")} == set(allowed_folders())


def test_a_folder_includes_only_from_those_above_it():
    allowed = allowed_folders()
    assert [
        (path, used) for path, used in includes() if folder_of(used) not in allowed[folder_of(path)]
    ] == []


def test_no_modules_include_each_other_in_a_circle():
    """A module is a header and the source file of the same name."""
    uses = {}
    for path, used in includes():
        uses.setdefault(path[:-2], set()).update({used[:-2]} - {path[:-2]})
    assert len(list(graphlib.TopologicalSorter(uses).static_order())) >= len(uses)
