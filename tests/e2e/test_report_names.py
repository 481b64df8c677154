"""Long C++ names are short on a terminal, and whole for scripts."""

from xml.etree import ElementTree

import pytest

SHORT = "storage::engine::Index<…>::rebalance"


@pytest.fixture(scope="module")
def recording(module_tacho, host):
    return module_tacho.record(host("long_names"))


@pytest.fixture(scope="module")
def whole(module_tacho, recording):
    rows = module_tacho.json("report", recording, "--functions")["functions"]
    (name,) = (row["function"] for row in rows if row["function"].endswith("::rebalance"))
    assert len(name) > 1000 and "…" not in name
    return name


@pytest.mark.parametrize("view", [("--tree",), ("--functions", "--sort", "total")])
def test_a_terminal_shows_the_method(tacho, recording, whole, view):
    def shown(**variables):
        return tacho("report", recording, *view, env=variables).stdout

    assert SHORT in shown(COLUMNS="100")
    assert "::rebalance" in shown(COLUMNS="50")
    assert whole in shown() and whole in shown(COLUMNS="9999")


def test_a_flame_graph_shows_the_method(tacho, recording):
    tacho("report", recording, "--svg", "flames.svg")
    picture = ElementTree.parse(tacho.work_dir / "flames.svg")
    assert SHORT in [label.text for label in picture.findall(".//{*}text")]
