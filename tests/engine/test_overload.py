"""More is applied than the scheduler can place at once."""

import asyncio
import threading
from contextlib import AsyncExitStack

import pytest

from roost_common import limits
from roost_scheduler.core.definitions import Kind, Profile, ReplicaId
from roost_scheduler.core.events import Apply, Condition, Delete, Disconnected, Hello, Report, Reported
from roost_scheduler.core.machine import BATCH_WORK
from roost_scheduler.core.outcome import OverLimit
from roost_scheduler.core.rehearsal import rehearse
from roost_scheduler.core.routes import Address
from roost_scheduler.engine import Engine, bulletins, dry_runs
from roost_scheduler.store.sqlite import SqliteFile
from roost_scheduler.store.store import Store
from tests.core.cluster import GIB, model
from tests.support.waiting import eventually

FLOOD = 20 * BATCH_WORK


@pytest.fixture
async def engine(tmp_path):
    (file := SqliteFile(tmp_path / "store.db")).create_if_missing()
    engine = Engine()
    engine.lead(Store(file))
    yield engine
    engine.stop()
    engine.store.close()


@pytest.fixture
async def connect(engine):
    async def connect(ordinal=0):
        profile = Profile(100 * GIB, frozenset(), Address("host", 1, 2))
        hello = Hello(ReplicaId("pool", ordinal), engine.new_session(), profile)
        return await sessions.enter_async_context(engine.session(hello))

    async with AsyncExitStack() as sessions:
        yield connect


def flood(word="flood", count=FLOOD):
    return Apply(tuple(model(f"{word}-{number}") for number in range(count)))


def orders_of(session):
    return list(iter(session.next_order, None))


def loaded(session, order):
    report = Report(order.definition.name, order.version, order.ticket, Condition.LOADED)
    return Reported(session.replica, session.number, (report,))


async def test_an_apply_waits_until_the_one_before_is_nearly_placed(engine, connect):
    await connect()
    await engine.submit(flood())
    await engine.submit(Apply((model("next"),)))
    assert len(engine.state.stale.backlog) <= BATCH_WORK


async def test_a_report_and_a_delete_go_before_applies_and_their_backlog(engine, connect):
    session = await connect()
    await engine.submit(Apply((model("iris"), model("old"))))
    iris, _ = orders_of(session)
    floods = [engine.submit(flood(word)) for word in ("first", "second")]
    await floods[0]
    await asyncio.gather(engine.submit(loaded(session, iris)), engine.submit(Delete(((Kind.MODEL, "old"),))))
    assert engine.state.models["iris"].route.targets
    assert [order.definition.name for order in orders_of(session) if not order.load] == ["old"]
    assert len(engine.state.stale.backlog) > FLOOD / 2
    assert not floods[1].done()
    await floods[1]


async def test_a_failover_goes_before_a_rollout_and_its_agent_is_told_at_once(engine, connect):
    first = await connect()
    await engine.submit(Apply((model("iris"),)))
    others = [await connect(ordinal) for ordinal in range(1, 100)]
    await engine.submit(flood())
    await engine.submit(Disconnected(first.replica, first.number))
    [copy] = engine.state.models["iris"].newest.copies
    heir = next(session for session in others if session.replica == copy.replica.id)
    await heir.news()
    assert "iris" in [order.definition.name for order in orders_of(heir)]
    assert len(engine.state.stale.backlog) > FLOOD / 2


async def test_a_rollout_reaches_every_agent_in_far_fewer_messages_than_models(engine, connect):
    messages = []

    async def listen(session):
        while True:
            await session.news()
            messages.append(len(orders_of(session)))

    listeners = [asyncio.create_task(listen(await connect(ordinal))) for ordinal in range(200)]
    await engine.submit(flood())
    await eventually(lambda: sum(messages) == FLOOD, "every order is sent")
    for listener in listeners:
        listener.cancel()
    assert len(messages) < FLOOD / 5


async def test_applies_past_the_limit_are_refused_until_there_is_room_again(engine, monkeypatch):
    monkeypatch.setattr(limits, "WAITING_APPLY_BYTES", 400 * FLOOD)
    waiting = engine.submit(flood())
    with pytest.raises(OverLimit, match="1 apply is waiting"):
        engine.submit(Apply((model("refused"),)))
    await waiting
    await engine.submit(Apply((model("accepted"),)))
    assert {"refused", "accepted"} & engine.state.models.keys() == {"accepted"}


async def test_an_apply_whose_caller_gave_up_cannot_undo_a_later_delete(engine):
    await engine.submit(Apply((model("iris"),)))
    await engine.submit(flood())
    engine.submit(Apply((model("iris", "retrained"),))).cancel()
    await engine.submit(Delete(((Kind.MODEL, "iris"),)))
    await engine.submit(Apply((model("last"),)))
    assert "iris" not in engine.state.models


async def test_a_quick_load_is_told_of_once(engine, connect, monkeypatch):
    monkeypatch.setattr(bulletins, "LASTING_SECONDS", 3600)
    session = await connect()
    with engine.models.subscribe({}) as news:
        await engine.submit(Apply((model("iris"),)))
        assert news.take_now(1) == []
        await engine.submit(loaded(session, *orders_of(session)))
        assert news.take_now(2) == [("iris", 1)]


async def test_a_load_that_lasts_is_told_of_with_no_other_event(engine, connect):
    await connect()
    with engine.models.subscribe({}) as news:
        await engine.submit(Apply((model("iris"),)))
        assert await news.take(1) == [("iris", 1)]


async def test_a_dry_run_holds_up_nobody_and_is_not_disturbed(engine, connect, monkeypatch):
    may_go_on = threading.Event()
    monkeypatch.setattr(dry_runs, "rehearse", lambda *arguments: may_go_on.wait(60) and rehearse(*arguments))
    await connect()
    dry_run = asyncio.create_task(dry_runs.DryRuns(engine).rehearse(Apply((model("iris", memory=60 * GIB),))))
    await engine.submit(Delete(()))
    await engine.submit(Apply((model("rival", memory=60 * GIB),)))
    may_go_on.set()
    assert [each.fits for each in (await dry_run).forecasts] == [True]


async def test_dry_runs_that_are_given_up_do_not_pile_up_copies_of_the_cluster(engine, monkeypatch):
    may_go_on, positions = threading.Event(), []
    monkeypatch.setattr(dry_runs, "rehearse", lambda *_: may_go_on.wait(60))
    monkeypatch.setattr(dry_runs, "position_of", positions.append)
    rehearse_in_turn, calls = dry_runs.DryRuns(engine).rehearse, []
    for _ in range(5):
        calls.append(asyncio.create_task(rehearse_in_turn(Apply(()))))
        await engine.submit(Delete(()))
        calls[-1].cancel()
    may_go_on.set()
    await asyncio.wait(calls)
    assert len(positions) == 1
    assert await rehearse_in_turn(Apply(()))
