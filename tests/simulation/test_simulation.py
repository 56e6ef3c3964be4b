import pytest

from tests.simulation.run import simulate


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_no_order_of_events_breaks_a_promise(first):
    for seed in range(first, first + 50):
        simulate(seed, steps=1000)


def test_a_seed_always_tells_the_same_story():
    def story(seed):
        return [f"{line}" for line in simulate(seed, steps=500).story]

    assert story(7) == story(7) != story(8)
