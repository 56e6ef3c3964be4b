import json
import signal

import pytest

from tests.support.processes import free_port


def test_a_model_is_applied_listed_scaled_and_deleted(cluster, tmp_path):
    name = "a-long-name-" * 10 + "z"
    (tmp_path / "m.json").write_text(json.dumps(cluster.model(name)))
    assert cluster.ok("apply", "-f", tmp_path, "--dry-run").startswith(f"model/{name} created (dry run)\n")
    lines = cluster.ok("apply", "-f", tmp_path, "--wait").splitlines()
    assert (lines[0], lines[-1]) == (f"model/{name} created", f"model/{name} ModelAvailable")
    cluster.ok("scale", name, "--replicas", "2", "--wait")

    heading, row = cluster.ok("get", "models").splitlines()
    assert row.split() == [name, "ModelAvailable", "2/2", "1", "pool"]
    assert heading.index("SERVER") == row.index("pool")

    cluster.ok("delete", "model", name, "--wait")
    assert json.loads(cluster.ok("get", "model", name, "-o", "json"))["status"]["state"] == "ModelTerminated"


@pytest.mark.slow
def test_objects_can_be_named_as_they_are_printed(cluster):
    cluster.client.apply(cluster.model("one"), cluster.model("two"))
    labels = cluster.ok("get", "-l", "!model/tier", "models", "-o", "name").split()
    assert labels == ["model/one", "model/two"]
    assert cluster.ok("get", "-o", "name", "model/two") == "model/two\n"
    assert cluster.ok("describe", "model/one").startswith("model/one is ")
    assert "job/two" in cluster.fails("delete", "model/one", "job/two")
    assert cluster.ok("delete", *labels).splitlines() == ["model/one deleted", "model/two deleted"]


@pytest.mark.parametrize(("kind", "form"), [("model", "yaml"), ("server", "json"), ("experiment", "json")])
def test_apply_takes_back_what_get_prints(cluster, kind, form):
    placement = {"gpuMemory": "1Gi", "selector": {"a": "no"}, "spreadBy": "b", "priority": -1, "autoscaling": {}}
    cluster.client.apply(
        cluster.model("back", memory="1.5Mi", canary=True, parameters=[{"name": "no", "value": "1.10"}], **placement),
        cluster.manifest("Server", "pool", replicas=2),
        cluster.manifest("Experiment", "back", candidates=[{"name": "back", "weight": 1}]),
    )
    printed = cluster.ok("get", kind, "-o", form)
    assert cluster.ok("apply", "-f", "-", stdin=printed).split()[1:] == ["unchanged"]


def test_a_model_that_fits_nowhere_is_explained_and_its_text_stays_text(cluster):
    manifest = json.dumps(cluster.model("odd", requirements=["[red]gpu[/red]"]))
    error = cluster.fails("apply", "-f", "-", "--wait", "--timeout", "1s", stdin=manifest)
    assert "timed out after 1 s: model/odd is ScheduleFailed" in error
    assert "[red]gpu[/red]" in error

    [fit] = [line for line in cluster.ok("explain", "model", "odd").splitlines() if line.startswith("pool ")]
    assert fit.split()[1] == "no"
    assert "[red]gpu[/red]" in fit


def test_an_escape_never_reaches_the_terminal(cluster):
    error = cluster.fails("apply", "-f", "-", stdin=json.dumps(cluster.model("odd", **{"\x1b[2J\nx": 1})))
    assert r"spec.\x1b[2J x is not a field" in error


def test_servers_experiments_and_events_are_shown(cluster):
    cluster.deploy("one")
    candidates = [{"name": "one", "weight": 3}, {"name": "absent", "weight": 1}]
    cluster.client.apply(cluster.manifest("Experiment", "trial", candidates=candidates))
    assert cluster.ok("cordon", "pool/1") == "pool/1 cordoned\n"

    def rows(*arguments):
        return [line.split() for line in cluster.ok(*arguments).splitlines()]

    assert ["pool/1", "Cordoned"] in [row[:2] for row in rows("explain", "server", "pool")]
    assert ["one", "candidate", "75%", "ModelAvailable"] in rows("explain", "experiment", "trial")
    assert {row[3] for row in rows("events", "model", "one")[1:]} == {"model/one"}
    assert rows("drain", "pool/1")[-1] == ["pool/1", "drained"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["get", "models", "--token", "wrong"], "refused the token that was given"),
        (["get", "modle"], "unknown kind 'modle'; did you mean 'model'?"),
        (["events", "model", "nobody"], "nobody"),
        (["drain", "pool/first"], "write SERVER or SERVER/N"),
        (["apply", "-f", "-", "--timeout", "soon"], "not a length of time"),
        (["infer", "iris", "request.json"], "for a file, write @FILE"),
    ],
)
def test_a_mistake_is_one_line(running_cluster, arguments, message):
    assert message in running_cluster.fails(*arguments)


def test_an_unreachable_scheduler_is_one_line(running_cluster):
    address = f"127.0.0.1:{free_port()}"
    error = running_cluster.fails("drain", "pool", ROOST_SCHEDULER=address)
    assert error == f"error: cannot reach the scheduler at {address}: connection refused\n"


def test_the_token_is_printed(running_cluster):
    assert running_cluster.ok("token").strip() == running_cluster.scheduler.token


def test_ctrl_c_ends_a_watch_quietly(cluster):
    with cluster.start("get", "models", "--watch") as watch:
        assert watch.stdout.readline().startswith("NAME")
        cluster.deploy("seen")
        assert watch.stdout.readline().startswith("seen")
        watch.send_signal(signal.SIGINT)
        assert (watch.wait(), watch.stderr.read()) == (130, "")


def test_a_closed_pipe_ends_a_command_quietly(running_cluster):
    with running_cluster.start("get", "servers") as get:
        get.stdout.close()
        assert (get.wait(), get.stderr.read()) == (141, "")
