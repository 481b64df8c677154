"""The fast paths of zones with contexts, and where they hand over to the slow one."""

import pytest

NESTED = [
    ("plain", 1),
    ("plain", 1),
    ("plain", 2),
    ("inner", 3),
    ("plain", 1),
    ("none", 1),
    ("outer", 1),
    ("plain", None),
]
BY_END = "from zones order by start_ns + duration_ns, start_ns desc"


@pytest.fixture
def case(tacho, host):
    """Records a scenario, and returns a function that runs SQL on it."""

    def record(name, settings=None):
        recording = tacho.record(host("context_cases"), name, settings=settings)
        return lambda sql: [tuple(row.values()) for row in tacho.query(recording, sql)]

    return record


def test_contexts_of_every_width_cross_blocks(case):
    assert case("widths")(f"select context {BY_END}") == [
        ((1 << i % 63) + i // 63,) for i in range(20000)
    ]


def test_zones_take_the_context_around_them(case):
    assert case("nested")(f"select name, context {BY_END}") == NESTED * 100


@pytest.mark.parametrize("name", ["outer", "inner"])
def test_a_zone_under_its_threshold_is_counted_and_restores_the_context(case, name):
    query = case("nested", f"{name}.threshold=100s")
    assert query(f"select name, context {BY_END}") == [it for it in NESTED if it[0] != name] * 100
    assert query(f"select calls from totals where name = '{name}'") == [(100,)]


def test_a_histogram_has_every_zone_with_a_context(case):
    query = case("nested", "inner.histogram=on")
    assert query("select sum(calls) from histograms where name = 'inner'") == [(100,)]


def test_a_zone_past_the_stack_keeps_the_context_around_it(case):
    assert case("deep")("select context, count(*) from zones group by 1") == [
        (depth, 4 if depth == 64 else 2) for depth in range(1, 65)
    ]


def test_one_site_keeps_its_categories_apart(case):
    query = case("categories")
    found = query("select context, category, count(*) from zones group by 1, 2")
    assert found == [(1, "Other", 100), (2, "Disk", 100), (3, "Net", 100)]


def test_impersonation_and_exclusion_apply(case):
    assert case("owners")("select context, thread, count(*) from zones group by 1, 2") == [
        (1, "self", 100),
        (2, "other", 100),
        (3, "self", 100),
        (5, "self", 100),
    ]
