"""The one-way order of folders, as docs/architecture.md draws it."""

import re

from support import SOURCE_DIR

SRC = SOURCE_DIR / "src"


def allowed_folders():
    """Each folder may use those that both halves share, and those above it in its own half."""
    drawing = (SOURCE_DIR / "docs" / "architecture.md").read_text().split("```")[1]
    shared, *halves = (re.findall(r"^src/(\w+)/", part, re.M) for part in drawing.split("\n\n"))
    allowed = {folder: set(shared[: i + 1]) for i, folder in enumerate(shared)}
    for half in halves:
        allowed |= {folder: {*shared, *half[: i + 1]} for i, folder in enumerate(half)}
    return allowed


def test_every_folder_is_in_the_drawing():
    assert {path.name for path in SRC.iterdir()} == set(allowed_folders())


def test_a_folder_includes_only_from_those_above_it():
    allowed = allowed_folders()
    includes = [
        (path.relative_to(SRC), folder)
        for path in SRC.rglob("*.[ch]")
        for folder in re.findall(r'^#\s*include "([^/"]+)/', path.read_text(), re.M)
        if folder in allowed or folder == ".."
    ]
    assert len(includes) > 500
    assert [(path, used) for path, used in includes if used not in allowed[path.parts[0]]] == []
