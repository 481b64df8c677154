"""The builds of CPython that the tests record."""

from support import TOOLS_DIR

VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]
BUILDS = [*VERSIONS, "system"]


def python_path(require, build):
    """conda-forge's build of that version, which has numpy, or else the distribution's."""
    if build == "system":
        return require("/usr/bin/python3")
    return require(str(TOOLS_DIR / f"python-{build}" / "bin" / "python3"))
