"""Programs that use the sampler's signal, or block it, notice nothing and are still sampled."""

import pytest
from report_data import cpu_by_function

SCENARIOS = [
    "handles",
    "ignores_all",
    "reads_by_name",
    "reads_all",
    "finds_it_pending",
    "handles_beside_a_worker",
    "execs",
    "dies_of_the_spare",
    "waits_with_masks",
    "has_the_least_signal_stack",
    "fills_its_signal_stack",
]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_scenario_holds_without_tacho(tacho, host, scenario):
    tacho.run_program(host("awkward_claims_optional"), scenario)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_library_alone_samples_it(awkward, scenario):
    awkward.refuse_outside()
    assert cpu_by_function(awkward("claims", scenario, "rate=100"))["work"] > 80e6


@pytest.mark.parametrize("scenario", ["handles", "reads_all", "finds_it_pending", "execs"])
def test_task_clocks_follow_the_sampler(awkward, scenario):
    """Only a sample from inside knows its zone, and ticks alone give at most 120."""
    awkward("claims", scenario, "rate=10000")
    [(count,)] = awkward.rows("select count(*) from samples where zone = 'work' and state = 'cpu'")
    assert count > 200
