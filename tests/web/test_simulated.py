"""Whatever the simulator does to a cluster, the counts that follow its changes match a count of everything."""

import msgspec
import pytest

from roost_scheduler.core.machine import Core
from roost_scheduler.web import overview
from roost_scheduler.web.census import Census
from roost_scheduler.web.history import Traffic
from tests.simulation.run import simulate


def summary(census):
    census.recount(census.backlog)
    registers = (census.models, census.jobs)
    return [{name: (each.state, bool(each.cause)) for name, each in register.entries.items()} for register in registers]


@pytest.mark.parametrize("seed", range(5))
def test_the_census_misses_no_change_and_the_overview_can_always_be_made(seed, monkeypatch):
    settle, censuses = Core.settle, {}

    def settle_and_compare(core, *arguments, **options):
        outcome, state = settle(core, *arguments, **options), core.state
        census = censuses.setdefault(state, Census(state))
        census.models.stale.update(outcome.models)
        census.jobs.stale.update(outcome.jobs)
        if outcome.deadline != state.now:  # Or else changes are still to be announced.
            assert summary(census) == summary(Census(state))
            pages = [overview.overview(census, Traffic(), overview.Query(search=each)) for each in ("", "1")]
            msgspec.json.encode(pages)
        return outcome

    monkeypatch.setattr(Core, "settle", settle_and_compare)
    simulate(seed, steps=500)
