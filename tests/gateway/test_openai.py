"""OpenAI-style calls, from the official client where it can make them."""

import json
import random

import openai
import pytest
import pytest_asyncio

from roost_common.envoy.parts import BUFFER_BYTES
from roost_scheduler.core.routes import Endpoint, Mirror, Route
from tests.gateway.rig import ended, nobody, reports, route, target, traffic
from tests.gateway.talker import Talker
from tests.support.waiting import eventually

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.slow, pytest.mark.usefixtures("quick_reports")]

CHAT = "/v1/chat/completions"
MESSAGES = [{"role": "user", "content": "Hello"}]


@pytest_asyncio.fixture(loop_scope="module")
async def talker(core):
    async with Talker() as talker:
        await core.routed({name: route(name, talker, version=12, openai=True) for name in ("chat", "other")})
        yield talker


@pytest_asyncio.fixture(loop_scope="module")
async def client(gateway):
    async with openai.AsyncOpenAI(base_url=f"http://{gateway.address}/v1", api_key="any", max_retries=0) as client:
        yield client


def chat(client, model="chat", **options):
    return client.chat.completions.create(model=model, messages=MESSAGES, **options)


async def post(gateway, body, path=CHAT, **options):
    async with next(gateway.sessions).post(path, data=body, **options) as response:
        return response.status, await response.json()


async def refusal(kind, request):
    with pytest.raises(kind) as raised:
        await request
    return raised.value.body["message"], raised.value.code


@pytest.mark.parametrize("call", ["chat/completions", "completions", "embeddings", "responses", "rerank"])
async def test_a_call_reaches_the_version_and_comes_back_under_the_models_name(gateway, talker, call):
    async with next(gateway.sessions).post(f"/v1/{call}", json={"model": "chat", "input": "Hi"}) as response:
        assert (await response.json(), response.headers["x-seldon-route"]) == ({"model": "chat"}, ":chat_12:")
    assert talker.calls == [(f"/v1/{call}", "chat_12")]


@pytest.mark.parametrize(
    "body",
    [
        ' \r\n{\t"n" : 1 ,\n"model"\n:\n"chat"\n}\n',
        r'{"\u006dod\u0065\u006C":"\u0063hat"}',
        '{"messages":[{"model":"other"}],"model":"chat","tools":{"model":"other"}}',
        r'{"a":"\",\"model\":\"other","model":"chat","b":"\\","c":"}],{[/"}',
        r'{"model":"chat","\\u006dodel":"other","Model":"other","model ":"other","model\u0000":"other"}',
        '{"model":"other_12","model":{"a":[1]},"model":"chat"}',
        '{"model":"chat","text":"héllo ☃","deep":' + "[" * 200 + "]" * 200 + "}",
    ],
)
async def test_the_model_is_found_however_the_json_is_written_and_nothing_else_changes(gateway, talker, body):
    assert await post(gateway, body.encode()) == (200, {"model": "chat"})
    assert talker.requests[0][1] == json.loads(body) | {"model": "chat_12"}


async def test_the_gateway_and_a_json_parser_agree_on_the_model_of_any_body(gateway, talker):
    def text():
        return "".join(dice.choices(['"', "\\", "model", '"model":"other_12"', *",:{}[]/ \né"], k=dice.randrange(5)))

    def value(depth):
        kinds = [text, lambda: -1.5e-7, lambda: None, lambda: "other_12"]
        nested = [lambda: [value(depth - 1) for _ in range(dice.randrange(3))], lambda: members(depth - 1)]
        return dice.choice(kinds + nested * depth)()

    def members(depth):
        return {dice.choice(["model", text()]): value(depth) for _ in range(dice.randrange(4))}

    dice = random.Random(0)
    for _ in range(300):
        body = {**members(3), "model": "chat", **{f"x{key}": each for key, each in members(3).items()}}
        assert (await post(gateway, json.dumps(body, indent=dice.choice([None, 1]))))[0] == 200
        assert talker.requests.pop()[1] == body | {"model": "chat_12"}


async def test_a_body_of_many_megabytes_passes_whatever_it_is_made_of(gateway, talker):
    body = {"quotes": '"' * 2_000_000, "slashes": "\\" * 2_000_000, "tokens": [[1]] * 500_000, "model": "chat"}
    assert (await post(gateway, json.dumps(body)))[0] == 200
    is_intact = talker.requests[0][1] == body | {"model": "chat_12"}
    assert is_intact


async def test_a_body_over_the_limit_is_refused_with_the_limit(client, talker):
    request = client.post("/embeddings", cast_to=object, content=bytes(BUFFER_BYTES + 1))
    assert await refusal(openai.APIStatusError, request) == ("the request is larger than 256 MiB", "request_too_large")
    assert talker.calls == []


async def test_a_body_that_does_not_plainly_name_a_model_reaches_no_server(gateway, talker):
    not_objects = ["", "[]", "{", '{"model":"chat"', '{"model":"chat', '{"model":"chat"]', '{"model":"chat",}']
    not_objects += ['{"model":"chat"}{"model":"other_12"}', '{"model":"chat"}\0', '{"model":"chat","a":[/*]*/]}']
    not_objects += ["{" + '"model":"chat",' * 100 + '"n":1}']
    for body in not_objects:
        status, reply = await post(gateway, body)
        assert (status, reply["error"]["message"]) == (400, "the body is not one uncompressed JSON object"), body
    for body in ("{}", '{"model":null}', '{"model":["chat"]}', '{"a":{"model":"chat"}}', '{"model":"chat","model":1}'):
        status, reply = await post(gateway, body)
        assert (status, reply["error"]["message"]) == (400, 'the body needs a "model", as a string'), body
    for name in ("", "chat_12", "chat\nother", 'chat","x":"'):
        assert (await post(gateway, json.dumps({"model": name})))[0] == 404
    assert talker.calls == []


async def test_no_path_reaches_a_servers_other_calls(gateway, talker):
    paths = ["/models/load", "/models/unload", "/props", "/slots", "/slots/0", "/lora-adapters", "/completion"]
    paths += ["/v1/models/load", "/v1/../models/unload", f"{CHAT}/../../../props", f"{CHAT}/", "/v1/audio/speech"]
    for path in paths:
        for method in ("GET", "POST", "DELETE"):
            assert await gateway.send_bytes(f"{method} {path}") == 404, path
    assert talker.calls == []


async def test_a_server_reads_the_body_as_json_and_sees_no_query_or_key(gateway, talker):
    headers = {"content-type": "multipart/form-data; boundary=x", "content-encoding": "br", "authorization": "Bearer k"}
    await post(gateway, b'{"model":"chat"}', f"{CHAT}?autoload=1&model=other_12", headers=headers)
    assert talker.calls == [(CHAT, "chat_12")]
    assert [talker.requests[0][0].get(name) for name in headers] == ["application/json", None, None]


async def test_each_event_arrives_before_the_next_is_sent_and_the_copy_stays_until_the_last(core, client, talker):
    await reports(core)
    core.events.clear()
    stream = await chat(client, stream=True)
    assert stream.response.headers["x-seldon-route"] == ":chat_12:"
    await core.routed({"chat": None})
    core.gateways.await_idle([Endpoint("chat", 12, talker.address)])
    for word in ("one", "two", "three"):
        talker.say(word)
        event = await anext(stream)
        assert (event.model, event.choices[0].delta.content) == ("chat", word)
        await reports(core)
    await eventually(lambda: any(seen.queue > 0.7 for seen in traffic(core, "chat")), "it counts as in flight")
    assert (ended(core), sum(seen.answered for seen in traffic(core, "chat"))) == ([], 0)
    talker.finish()
    assert [event async for event in stream] == []
    await eventually(lambda: ended(core), "the copy is idle")
    await eventually(lambda: sum(seen.answered for seen in traffic(core, "chat")) == 1, "it counts as answered")


async def test_a_reply_is_renamed_wherever_its_chunks_end(gateway, talker):
    event = b'data: {"model":"chat_12","text":"\\"model\\":\\"chat_12\\""}\n\n'
    async with next(gateway.sessions).post(CHAT, json={"model": "chat", "stream": True}) as response:
        for cut in range(1, len(event)):
            talker.chunks.put_nowait(event[:cut])
            start = await response.content.readany()
            talker.chunks.put_nowait(event[cut:])
            whole = start + await response.content.readexactly(len(event) - len(start))
            assert whole == event.replace(b'"chat_12",', b'"chat"   ,')


async def test_a_caller_that_hangs_up_in_mid_stream_stops_the_server_and_holds_no_copy(core, client, talker):
    async with await chat(client, stream=True) as stream:
        talker.say("one")
        await anext(stream)
        await core.routed({"chat": None})
        core.gateways.await_idle([Endpoint("chat", 12, talker.address)])
    await eventually(lambda: ended(core) and not talker.holding, "the copy is idle")


async def test_a_stream_that_its_server_breaks_off_does_not_look_finished(core, client, talker):
    stream = await chat(client, stream=True)
    talker.say("one")
    await anext(stream)
    talker.crash()
    with pytest.raises(openai.APIConnectionError):
        await anext(stream)
    await core.routed({"chat": None})
    core.gateways.await_idle([Endpoint("chat", 12, talker.address)])
    await eventually(lambda: ended(core), "the copy is idle")


async def test_the_list_has_what_these_calls_can_reach_and_costs_the_scheduler_nothing(core, client, talker):
    async def listed():
        return [model.id async for model in client.models.list()]

    await core.routed({f"iris{number}": route(f"iris{number}", talker) for number in range(2000)})
    sleeping = {"dozer": Route(asleep=True, speaks_openai=True), "wine": Route(asleep=True), "idle": Route()}
    await core.routed({**sleeping, "ab.experiment": route("chat", talker, openai=True)})
    assert await listed() == ["ab.experiment", "chat", "dozer", "other"]
    assert (await client.models.retrieve("dozer")).to_dict() == {
        "id": "dozer",
        "object": "model",
        "created": 0,
        "owned_by": "roost",
    }
    await core.routed({"chat": None, "iris7": route("iris7", talker, openai=True)})
    assert await listed() == ["ab.experiment", "dozer", "iris7", "other"]
    assert (set(core.calls) - {"/roost.v1.Gateways/Attend"}, talker.calls) == (set(), [])


async def test_the_client_raises_the_exception_that_fits_with_a_message_that_names_the_cause(core, client):
    await core.routed({"idle": Route(), "lost": route("lost", nobody(), openai=True)})
    unknown = ("model 'ghost' was not found", "model_not_found")
    assert await refusal(openai.NotFoundError, chat(client, "ghost")) == unknown
    assert await refusal(openai.NotFoundError, client.models.retrieve("ghost")) == unknown
    assert (await refusal(openai.NotFoundError, client.files.list()))[1] == "unknown_url"
    for name, why in (("idle", ""), ("lost", ": none of its replicas could be reached")):
        expected = (f"model '{name}' is not serving{why}", "model_unavailable")
        assert await refusal(openai.InternalServerError, chat(client, name)) == expected


async def test_a_call_in_the_wrong_api_is_told_which_to_use_and_wakes_nothing(core, gateway, client, talker):
    dozer = Route(asleep=True, speaks_openai=True)
    await core.routed({"iris": route("iris", talker), "wine": Route(asleep=True), "dozer": dozer})
    for request in (chat(client, "iris"), chat(client, "wine"), client.models.retrieve("iris")):
        assert "does not speak OpenAI's API: call /v2/" in (await refusal(openai.BadRequestError, request))[0]
    for name in ("chat", "dozer"):
        for call in (gateway.rest, gateway.grpc):
            status, text, *_ = await call(name)
            assert (status, text.startswith(f"model '{name}' speaks only OpenAI's API: call it at /v1/")) == (400, True)
    assert (talker.calls, core.wakes) == ([], [])


async def test_a_call_wakes_its_model_and_tries_another_copy(core, client, talker):
    async def wake(name):
        core.publish({name: route(name, nobody(), talker, nobody(), version=3, openai=True)})
        return core.table[name]

    core.on_wake = wake
    await core.routed({"dozer": Route(asleep=True, speaks_openai=True)})
    assert [(await chat(client, "dozer")).model for _ in range(20)] == ["dozer"] * 20
    assert (core.wakes, talker.names) == (["dozer"], ["dozer_3"] * 20)


async def test_an_experiment_splits_pins_and_mirrors_among_the_candidates_that_speak_the_api(core, client, talker):
    async def answered_by(**options):
        return {(await chat(client, "ab.experiment", **options)).model for _ in range(40)}

    candidates = (target("iris", talker), target("a", talker, openai=True), target("b", talker, openai=True))
    await core.routed({"ab.experiment": Route(candidates, Mirror((target("shadow", talker, openai=True),), 100))})
    assert await answered_by() == {"a", "b"}
    assert await answered_by(extra_headers={"x-seldon-route": ":b_1:"}) == {"b"}
    await eventually(lambda: talker.names.count("shadow_1") == 80, "the mirror has every request")
