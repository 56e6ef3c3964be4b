from hypothesis import given
from hypothesis import strategies as st

from roost.local.shares import divide


@given(st.integers(0, 2**42), st.integers(1000, 512_000), st.integers(0, 16), st.integers(1, 64))
def test_nothing_is_promised_twice_and_next_to_nothing_is_lost(memory, millicpus, gpus, agents):
    shares = divide(memory, millicpus, gpus, agents)
    assert 0 <= memory - sum(share.memory for share in shares) < agents
    assert 0 <= millicpus - sum(share.millicpus for share in shares) < agents
    assert sorted(index for share in shares for index in share.gpus) == list(range(gpus))


def test_an_agent_that_is_dealt_no_gpu_does_not_offer_them_all():
    first, second = divide(2048, 3000, 1, 2)
    assert first.flags == ["--memory=1024", "--cpus=1.5", "--gpu=0"]
    assert second.flags == ["--memory=1024", "--cpus=1.5", "--no-gpus"]
