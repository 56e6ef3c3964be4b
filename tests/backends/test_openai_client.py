"""The official OpenAI client, through the gateway, before a real llama.cpp."""

import re
from pathlib import Path

import openai
import pytest

from tests.backends.kinds import LLAMACPP
from tests.placement.rig import model, sleepy
from tests.support.language_models import tiny_gguf
from tests.support.waiting import until

pytestmark = pytest.mark.programs

MANUAL = Path(__file__).parents[2] / "docs/serving.md"


@pytest.fixture(scope="module")
def kind():
    return LLAMACPP


def client_of(address):
    return openai.OpenAI(base_url=f"http://{address}/v1", api_key="unused", max_retries=0, timeout=90)


@pytest.fixture
def client(cluster):
    with client_of(cluster.gateway) as client:
        yield client


def chat(client, name, content="Hi", **options):
    return client.chat.completions.create(model=name, messages=[{"role": "user", "content": content}], **options)


def words(stream):
    return (text.strip() for event in stream if (text := event.choices[0].delta.content))


def test_a_reply_is_streamed_from_a_model_that_was_asleep(cluster, client, tmp_path):
    file = tiny_gguf(tmp_path / "m.gguf", word="morning")
    cluster.apply(model("napper", file, "gguf", sleepy(0.2)))
    cluster.sleeps("napper")
    cluster.apply(model("napper", file, "gguf", sleepy(600) | {"replicas": 0}))
    assert [each.id for each in client.models.list()] == ["napper"]
    assert cluster.loads("napper") == 1

    events = list(chat(client, "napper", stream=True, max_tokens=5))

    assert list(words(events)) == ["morning"] * 5
    assert ({event.model for event in events}, events[-1].choices[0].finish_reason) == ({"napper"}, "length")
    assert cluster.loads("napper") == 2


def test_the_manuals_example_runs(cluster, tmp_path, capsys):
    [example] = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    cluster.serve(model("chat", tiny_gguf(tmp_path / "m.gguf"), "gguf"))
    exec(example.replace("127.0.0.1:9000", cluster.gateway), {})
    assert capsys.readouterr().out.split() == ["hello"] * 100


@pytest.mark.filterwarnings("ignore:deprecated")  # The client calls /v1/completions so.
def test_each_kind_of_call_is_answered_under_the_models_name(cluster, client, tmp_path):
    file = tiny_gguf(tmp_path / "m.gguf")
    embeds = [{"name": "embeddings", "value": "true"}, {"name": "pooling", "value": "mean"}]
    cluster.serve(model("talker", file, "gguf"), model("embedder", file, "gguf", parameters=embeds))

    completion = client.completions.create(model="talker", prompt="Hi", max_tokens=2)
    response = client.responses.create(model="talker", input="Hi", max_output_tokens=2)
    embeddings = client.embeddings.create(model="embedder", input=["one", "two"])

    assert (completion.model, completion.choices[0].text.split()) == ("talker", ["hello"] * 2)
    assert (response.model, response.output_text.split()) == ("talker", ["hello"] * 2)
    assert (embeddings.model, [len(each.embedding) for each in embeddings.data]) == ("embedder", [32, 32])
    with pytest.raises(openai.BadRequestError, match="exceeds the available context size"):
        chat(client, "talker", "x" * 5000)


def test_a_web_page_is_not_allowed_to_read_a_reply(cluster, client, tmp_path):
    cluster.serve(model("private", tiny_gguf(tmp_path / "m.gguf"), "gguf"))

    reply = chat(client.with_raw_response, "private", max_tokens=1, extra_headers={"origin": "https://page.example"})

    assert not reply.headers.get("access-control-allow-origin")


def test_a_stream_outlasts_an_update_and_its_copy_goes_when_its_caller_does(cluster, agent, client, tmp_path):
    endless = [{"name": "ctx-size", "value": "100000"}, {"name": "threads", "value": "1"}]
    file = tiny_gguf(tmp_path / "1.gguf", word="old", context=100_000)
    cluster.serve(model("story", file, "gguf", parameters=endless))

    with chat(client, "story", stream=True) as stream:
        said = words(stream)
        assert next(said) == "old"
        cluster.serve(model("story", tiny_gguf(tmp_path / "2.gguf", word="new"), "gguf"))
        assert list(words(chat(client, "story", stream=True, max_tokens=1))) == ["new"]
        so_far = tokens_said(agent, "story_1")
        assert [next(said) for _ in range(so_far + 100)] == ["old"] * (so_far + 100)

    until(lambda: agent.artifacts() == ["story_2"], "the old copy goes")


def tokens_said(agent, copy):
    with client_of(agent.address) as replica:
        slots = replica.get(f"http://{agent.address}/slots?model={copy}", cast_to=object)
    [busy] = [slot for slot in slots if slot["is_processing"]]
    return busy["next_token"][0]["n_decoded"]


def test_a_stream_that_no_gateway_waits_for_outlasts_the_order_to_unload(cluster, agent, tmp_path):
    """That is what any stream becomes, 30 s after its route has gone."""
    cluster.serve(model("rambler", tiny_gguf(tmp_path / "m.gguf"), "gguf"))

    with client_of(agent.address) as replica:
        said = words(chat(replica, "rambler_1", stream=True, max_tokens=3000))
        next(said)
        cluster.scheduler.delete("rambler")
        assert len(list(said)) == 2999
