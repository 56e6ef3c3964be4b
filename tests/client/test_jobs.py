"""Jobs through the client and the CLI, with real workers."""

import json

import pytest

import roost
from roost.logs import lines_of
from roost_proto import control_pb2 as pb
from tests.support.waiting import until

PATIENCE = 30


@pytest.mark.slow
def test_a_job_runs_once_and_again_only_when_asked(cluster):
    manifest = json.dumps(cluster.job("twice", r"printf '\t\033[2J rank %s' $RANK", workers=2))
    assert cluster.ok("apply", "-f", "-", "--wait", "--timeout", "30s", stdin=manifest).endswith(
        "job/twice Succeeded\n"
    )
    assert cluster.ok("logs", "job", "twice").splitlines() == [f"[worker {n}] \t\\x1b[2J rank {n}" for n in range(2)]

    printed = cluster.ok("get", "job", "twice", "-o", "json")
    assert json.loads(printed)["spec"] == json.loads(manifest)["spec"] | {"suspend": False}
    assert json.loads(printed)["status"].items() >= {"state": "Succeeded", "reason": "", "active": 0}.items()
    assert "job/twice unchanged: it has already succeeded" in cluster.ok("apply", "-f", "-", stdin=printed)

    cluster.ok("apply", "-f", "-", "--rerun", "--wait", "--timeout", "30s", stdin=printed)
    assert cluster.client.job("twice").run == 2


def test_a_pytorch_jobs_command_is_expanded_as_kubernetes_does(cluster):
    container = {"command": ["echo"], "args": ["$(A) $(RANK) $$(A) $(date)"], "env": [{"name": "A", "value": "a"}]}
    spec = {"pytorchReplicaSpecs": {"Worker": {"replicas": 2, "template": {"spec": {"containers": [container]}}}}}
    manifest = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": "torch"}, "spec": spec}
    [job] = cluster.client.apply_and_wait(manifest, timeout=PATIENCE)
    printed = [line.text for lines in cluster.client.logs("torch") for line in lines]
    assert printed == ["a 0 $(A) $(date)", "a 1 $(A) $(date)"]
    assert [each.change for each in cluster.client.apply(job.manifest())] == ["unchanged"]


def test_a_failed_job_fails_the_wait(cluster):
    manifest = json.dumps(cluster.job("bad", "exit 3", restartPolicy="Never", ttlSecondsAfterFinished=0))
    assert "exited with code 3" in cluster.fails("apply", "-f", "-", "--wait", "--timeout", "30s", stdin=manifest)


def test_the_outcome_of_a_job_that_is_gone_before_the_wait_begins_is_not_missed(cluster):
    client = cluster.client

    def run(script):
        job = cluster.job("brief", script, restartPolicy="Never", ttlSecondsAfterFinished=0)
        return client.apply_and_wait(
            job, cluster.job("slow", "true"), timeout=PATIENCE, applied=lambda _: until(is_gone, "the job expires")
        )

    def is_gone():
        return "brief" not in [job.name for job in client.jobs()]

    assert {(job.name, job.state) for job in run("true")} == {("brief", "Succeeded"), ("slow", "Succeeded")}
    with pytest.raises(roost.WaitFailed, match="exited with code 7"):
        run("exit 7")


def test_a_job_is_followed_suspended_resumed_and_deleted(cluster):
    client = cluster.client
    client.apply(cluster.job("long", "echo up; exec sleep 600"))
    with cluster.start("logs", "job", "long", "--follow") as logs:
        try:
            assert logs.stdout.readline() == "up\n"
            assert cluster.ok("suspend", "long") == "job/long suspended\n"
            until(lambda: not client.job("long").active, "its worker stops")
            assert client.job("long").manifest()["spec"]["suspend"] is True
            client.resume("long")
            assert logs.stdout.readline() == "up\n"
            assert "Running" in cluster.ok("explain", "job", "long")
            cluster.ok("delete", "job", "long", "--wait")
            assert client.jobs() == []
            assert logs.wait(PATIENCE) == 0
        finally:
            logs.kill()


@pytest.mark.parametrize(
    ("action", "message"), [("delete", "deleted before it finished"), ("rerun", "replaced by run 2")]
)
def test_a_wait_ends_when_its_run_does(cluster, action, message):
    client, job = cluster.client, cluster.job("huge", "true", memory="1Ti")
    steps = [lambda: client.delete("job", "huge") if action == "delete" else client.apply(job, rerun=True)]
    with pytest.raises(roost.WaitFailed, match=message):
        client.wait(client.apply(job), timeout=PATIENCE, progress=lambda _: steps and steps.pop()())


def test_a_dry_run_says_what_goes_where_and_what_makes_way(cluster):
    cluster.deploy("minor", memory="700Mi", replicas=2)
    objects = [cluster.model("major", memory="700Mi", priority=1), cluster.job("huge", "true", memory="1Ti")]
    printed = cluster.ok("apply", "-f", "-", "--dry-run", stdin=json.dumps(objects))
    _, placement, evictions = printed.split("\n\n")
    major, huge = (line.split(maxsplit=3) for line in placement.splitlines()[2:])
    assert major in (["model/major", "yes", f"pool/{n}"] for n in range(2))
    assert huge[:3] == ["job/huge", "no", "-"]
    assert "1 TiB" in huge[3]
    assert "model/minor" in evictions
    assert ([model.name for model in cluster.client.models()], cluster.client.jobs()) == (["minor"], [])


def test_scaling_waits_for_every_copy_and_says_why(cluster):
    cluster.deploy("many", minReplicas=1)
    until(lambda: cluster.client.model("many").available_replicas == 1, "one copy serves")
    result = cluster.client.scale("many", 3)
    until(lambda: cluster.client.model("many").available_replicas == 2, "both replicas serve")
    with pytest.raises(roost.TimedOut, match=r"ModelAvailable: .*2 of 3"):
        cluster.client.wait(result, timeout=0.5)


def test_output_is_cut_into_whole_lines_for_each_worker():
    parts = [("a", b"caf\xc3"), ("b", b"x\r"), ("a", b"\xa9\n\n1%\r2%"), ("b", b"\n\xff"), ("a", b"\r3%")]
    lines = [line for lot in lines_of(pb.LogChunk(source=s, data=data) for s, data in parts) for line in lot]
    assert [line.text for line in lines if line.source == "a"] == ["café", "", "1%", "2%", "3%"]
    assert [line.text for line in lines if line.source == "b"] == ["x", r"\xff"]
