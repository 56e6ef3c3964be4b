"""Many large applies at once, over real gRPC."""

import asyncio
import gc
import tracemalloc
from contextlib import closing
from types import SimpleNamespace

import grpc
import pytest

import roost
from roost.connection import Connection
from roost_common import transport
from roost_proto import control_pb2, control_pb2_grpc
from roost_scheduler.api import intake
from roost_scheduler.api.binding import bind
from roost_scheduler.core.outcome import Invalid
from tests.api.cluster import model, refusal
from tests.support.scripted import open_channel
from tests.support.waiting import eventually

CONTROL = control_pb2.DESCRIPTOR.services_by_name["Control"]
MIB = 2**20
LARGE = control_pb2.ApplyRequest(objects=[{"model": model("large", "x" * 2 * MIB)}])


@pytest.fixture
async def scheduler():
    """It answers an apply once told that it may, and refuses one that asks for a rerun."""

    async def apply(request):
        scheduler.admitted += 1
        if request.rerun:
            raise Invalid("no reruns")
        await scheduler.may_answer.wait()
        return control_pb2.ApplyResponse()

    server = grpc.aio.server(options=transport.SERVER_OPTIONS)
    bind(server, CONTROL, SimpleNamespace(**{**dict.fromkeys(CONTROL.methods_by_name), "Apply": apply}))
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    async with open_channel(f"127.0.0.1:{port}") as channel:
        scheduler = SimpleNamespace(
            apply=control_pb2_grpc.ControlStub(channel).Apply,
            begin_apply=channel.stream_unary(f"/{CONTROL.full_name}/Apply"),
            address=f"127.0.0.1:{port}",
            admitted=0,
            may_answer=asyncio.Event(),
        )
        yield scheduler
    await server.stop(0)


async def fill(scheduler):
    calls = [scheduler.apply(LARGE) for _ in range(8)]
    await eventually(lambda: scheduler.admitted == 8, "eight are let in")
    return calls


async def test_an_apply_too_many_is_refused_unread_until_there_is_room_again(scheduler):
    calls = await fill(scheduler)
    code, message = await refusal(scheduler.begin_apply())
    assert (code, "overloaded" in message) == ("RESOURCE_EXHAUSTED", True)
    scheduler.may_answer.set()
    await asyncio.gather(*calls)
    await scheduler.apply(LARGE)


async def test_the_client_tells_overload_from_a_wrong_request(scheduler):
    calls = await fill(scheduler)
    with (
        closing(Connection(scheduler.address, "token", None)) as connection,
        pytest.raises(roost.Unavailable, match="overloaded"),
    ):
        await asyncio.to_thread(connection.call, lambda stubs: stubs.control.Apply, control_pb2.ApplyRequest())
    scheduler.may_answer.set()
    await asyncio.gather(*calls)


async def test_callers_that_give_up_give_their_room_back(scheduler):
    for call in await fill(scheduler):
        call.cancel()
    rerun = control_pb2.ApplyRequest(rerun=True)

    async def is_let_in():
        return await refusal(scheduler.apply(rerun)) == ("INVALID_ARGUMENT", "no reruns")

    await eventually(is_let_in, "there is room")


async def test_senders_that_stall_lose_their_turn(scheduler, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(intake, "READ_SECONDS", 0.01)
        for code, message in await asyncio.gather(*(refusal(scheduler.begin_apply()) for _ in range(intake.READERS))):
            assert (code, "to arrive" in message) == ("RESOURCE_EXHAUSTED", True)
    scheduler.may_answer.set()
    await scheduler.apply(LARGE)


async def test_a_call_with_no_request_is_refused(scheduler):
    assert await refusal(scheduler.begin_apply(iter(()))) == (
        "INVALID_ARGUMENT",
        "the call ended before its request had arrived",
    )


@pytest.mark.parametrize("is_refused", [False, True])
async def test_a_request_is_let_go_of_without_the_garbage_collector(scheduler, is_refused):
    scheduler.may_answer.set()
    data = control_pb2.ApplyRequest(objects=LARGE.objects, rerun=is_refused).SerializeToString()
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(5):
            await scheduler.begin_apply(iter([data])).code()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert scheduler.admitted == 5
    assert held < 2 * len(data)
