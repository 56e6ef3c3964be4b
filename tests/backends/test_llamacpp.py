"""What is particular to llama.cpp. Requests go straight to the replica."""

from pathlib import Path

import httpx
import psutil
import pytest

from tests.backends.kinds import LLAMACPP
from tests.placement.rig import model
from tests.support.agents import gone
from tests.support.language_models import tiny_gguf
from tests.support.waiting import until

pytestmark = pytest.mark.programs


@pytest.fixture(scope="module")
def kind():
    return LLAMACPP


def parameters(**values):
    return [{"name": name.replace("_", "-"), "value": value} for name, value in values.items()]


def post(agent, path, **body):
    return httpx.post(f"http://{agent.address}{path}", json=body, timeout=30, trust_env=False)


def says(agent, copy):
    reply = post(agent, "/v1/completions", model=copy, prompt="Hi", max_tokens=1)
    return reply.json()["choices"][0]["text"].strip() if reply.is_success else None


def test_a_model_is_one_file_of_any_name_or_a_folder_of_shards(cluster, agent, tmp_path):
    tiny_gguf(tmp_path / "shards/big.gguf", word="many", tensors_per_shard=5)
    (tmp_path / "shards/README.md").write_text("Not a model.")
    assert len(list(tmp_path.glob("shards/*.gguf"))) == 3

    cluster.serve(
        model("file", tiny_gguf(tmp_path / "download", word="one"), "gguf"),
        model("shards", tmp_path / "shards", "llamacpp"),
    )

    assert (says(agent, "file_1"), says(agent, "shards_1")) == ("one", "many")


def test_parameters_reach_the_copys_process(cluster, agent, tmp_path):
    asked = parameters(embeddings="true", pooling="mean", ctx_size="512")
    cluster.serve(model("embedder", tiny_gguf(tmp_path / "m.gguf"), "gguf", parameters=asked))

    [vector] = post(agent, "/v1/embeddings", model="embedder_1", input="Hi").json()["data"]

    assert len(vector["embedding"]) == 32
    assert "--ctx-size 512" in " ".join(LLAMACPP.process_of(agent, "embedder_1").cmdline())


@pytest.mark.parametrize(
    ("files", "asked", "reason"),
    [
        (["q4.gguf", "q8.gguf"], {}, "needs one .gguf model, and at most one mmproj; it has q4.gguf, q8.gguf"),
        (["config.json", "model.safetensors"], {}, "it has config.json, model.safetensors"),
        (["a;b.gguf"], {}, "presets cannot name"),
        (["m.gguf"], {"host": "0.0.0.0"}, "takes no parameter 'host', only batch-size, "),
        (["m.gguf"], {"ctx_size": "1\n[other]"}, "the parameter ctx-size must be a whole number"),
        (["m.gguf"], {"pooling": "max"}, "must be one of none, mean, cls, last, not 'max'"),
    ],
)
def test_what_cannot_be_a_preset_fails_and_spoils_no_other_load(cluster, agent, tmp_path, files, asked, reason):
    for name in files:
        tiny_gguf(tmp_path / "bad" / name)

    cluster.apply(model("bad", tmp_path / "bad", "gguf", parameters=parameters(**asked)))

    assert reason in cluster.scheduler.failure("bad")
    good = cluster.serve(model("good", tiny_gguf(tmp_path / "good.gguf"), "gguf"))
    assert says(agent, f"good_{good.version}") == "hello"


def test_a_copy_whose_process_dies_comes_back_leaves_nothing_and_spares_the_others(cluster, agent, tmp_path):
    cluster.serve(*(model(name, tiny_gguf(tmp_path / f"{name}.gguf", word=name), "gguf") for name in ("frail", "hale")))
    frail, hale = LLAMACPP.process_of(agent, "frail_1"), LLAMACPP.process_of(agent, "hale_1")
    assert says(agent, "frail_1") == "frail"

    frail.kill()

    until(lambda: cluster.loads("frail") == 2, "it is loaded again")
    assert says(agent, "frail_1") == "frail"
    assert not list(Path("/dev/shm").glob(f"*_LIB_{frail.pid}_*"))
    assert not gone(hale)
    assert cluster.loads("hale") == 1


def test_a_copy_is_booked_at_what_its_process_takes(cluster, agent, tmp_path):
    cluster.serve(model("small", tiny_gguf(tmp_path / "m.gguf"), "gguf"))

    [replica] = cluster.scheduler.replicas()

    booked = replica.totalMemoryBytes - replica.availableMemoryBytes
    assert booked == pytest.approx(LLAMACPP.process_of(agent, "small_1").memory_info().rss, rel=0.25)


def test_every_process_listens_on_loopback_alone(cluster, agent, tmp_path):
    cluster.serve(model("quiet", tiny_gguf(tmp_path / "m.gguf"), "gguf"))

    sockets = [each for child in agent.children() for each in child.net_connections()]

    assert [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN] == ["127.0.0.1"] * 2
