"""What a worker is given, and what becomes of its job."""

import json
import subprocess

import pytest

import roost
from tests.support.jobs import job, python, pytorch_job
from tests.support.processes import ROOST
from tests.support.waiting import PATIENCE, until

SHOW_ITSELF = """
import json, os, sys
leads = os.getpgrp() == os.getpid()
print(json.dumps({"env": dict(os.environ), "args": sys.argv[1:], "cwd": os.getcwd(), "leads": leads}))
"""


def shown(cluster, manifest):
    (status,) = cluster.client.apply_and_wait(manifest, timeout=PATIENCE)
    until(lambda: not cluster.client.job(status.name).active, "every worker has ended")
    return [json.loads(lines[0]) for _, lines in sorted(cluster.output(status.name).items())]


def roost_command(cluster, *arguments, manifest=None):
    command = [ROOST, *arguments]
    env = cluster.scheduler.client_env
    return subprocess.run(
        command, input=json.dumps(manifest), env=env, capture_output=True, text=True, timeout=PATIENCE
    )


def test_each_worker_has_its_own_group_and_folder_and_knows_where_to_meet(cluster):
    workers = shown(cluster, pytorch_job("meet", python(SHOW_ITSELF, "--rank=$(RANK)", "$$(RANK)", "$(UNKNOWN)")))
    port = workers[0]["env"]["MASTER_PORT"]
    for rank, worker in enumerate(workers):
        expected = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "RANK": str(rank), "WORLD_SIZE": "2"}
        expected |= {"PET_MASTER_ADDR": "127.0.0.1", "PET_MASTER_PORT": port, "PET_NODE_RANK": str(rank)}
        expected |= {"PET_NNODES": "2", "PET_NPROC_PER_NODE": "1", "PYTHONUNBUFFERED": "1"}
        assert expected.items() <= worker["env"].items()
        assert worker["args"] == [f"--rank={rank}", "$(RANK)", "$(UNKNOWN)"]
        assert worker["leads"]
        assert worker["cwd"] == worker["env"]["ROOST_WORKER_DIR"]
    assert len({worker["cwd"] for worker in workers}) == 2


def test_arguments_and_variables_reach_the_worker_as_given(cluster):
    awkward = ["a b", "$HOME", "$(RANK)", "`id`; exit 1", "*", "", "'\"\\", "two\nlines", "ünï☃"]
    env = {f"V{index}": text for index, text in enumerate(awkward)} | {"AWS_REGION": "the-jobs-own"}
    (worker,) = shown(cluster, job("verbatim", python(SHOW_ITSELF, *awkward), env=env))
    assert worker["args"] == awkward
    assert env.items() <= worker["env"].items()


def test_a_worker_sees_neither_the_token_nor_the_agents_credentials(cluster):
    (worker,) = shown(cluster, job("curious", python(SHOW_ITSELF)))
    for secret in (cluster.scheduler.token, str(cluster.scheduler.state_dir), "the-agents-own"):
        assert secret not in json.dumps(worker)
    assert worker["env"]["HARMLESS"] == "inherited"
    assert worker["env"]["AWS_EC2_METADATA_DISABLED"] == "true"


def test_a_worker_sees_only_the_gpus_that_it_was_given(cluster):
    def devices(name, **spec):
        workers = shown(cluster, job(name, python(SHOW_ITSELF), env={"CUDA_VISIBLE_DEVICES": "0"}, **spec))
        return sorted(worker["env"]["CUDA_VISIBLE_DEVICES"] for worker in workers)

    assert devices("none") == [""]
    assert devices("both", gpus=2) == ["4,6"]
    assert devices("one-each", gpus=1, workers=4) == ["4", "4", "6", "6"]


def test_a_command_that_does_not_exist_fails_the_job_with_that_message(cluster):
    result = roost_command(cluster, "apply", "-f", "-", "--wait", manifest=job("typo", ["pyhton", "x.py"], workers=2))
    assert result.returncode == 1
    assert "cannot run the command 'pyhton': No such file or directory" in result.stderr
    assert cluster.client.job("typo").attempt == 1


@pytest.mark.parametrize(
    ("manifest", "named"),
    [
        (pytorch_job("bad", ["true"], container={"volumeMounts": [{"mountPath": "/data"}]}), "volumeMounts"),
        (pytorch_job("bad", ["true"], roles={"Master": 2}), "at most one Master"),
        (pytorch_job("bad", []), "command"),
        (job("bad", ["true"], ttlSecondsAfterFinished=-1), "ttlSecondsAfterFinished"),
    ],
)
def test_a_job_that_cannot_be_honoured_is_refused_by_name(cluster, manifest, named):
    with pytest.raises(roost.ManifestError, match=named):
        cluster.client.apply(manifest)
    assert not cluster.client.jobs()


def test_a_gang_that_can_never_fit_says_why_and_holds_nothing(cluster):
    huge = cluster.troupe()
    cluster.client.apply(huge.job(workers=3, cpus=2))
    reason = cluster.says(huge.name, "can never fit").reason
    assert "room for 2 of 3 workers" in reason
    assert "CPU" in reason

    cluster.client.apply_and_wait(job("all-the-room", ["true"], workers=2, cpus=2), timeout=PATIENCE)
    assert not huge.lives()


def test_a_job_runs_only_where_its_image_is_offered(cluster):
    cluster.client.apply(job("other", ["true"], image="tensorflow/tensorflow"))
    cluster.client.apply_and_wait(job("offered", ["true"], image="pytorch/pytorch:2"), timeout=PATIENCE)
    assert cluster.says("other", "tensorflow/tensorflow").state == "Pending"


def test_a_job_fails_once_past_its_backoff_limit(cluster):
    cluster.client.apply(job("hopeless", python("raise SystemExit(3)"), backoffLimit=1))
    status = cluster.reaches("hopeless", "Failed", attempt=2, failures=2)
    assert "exited with code 3" in status.reason


def test_a_deadline_stops_the_workers_with_no_other_event(cluster):
    cluster.client.apply(job("late", ["sleep", "100"], activeDeadlineSeconds=1))
    assert "deadline" in cluster.reaches("late", "Failed", active=0).reason


def test_a_finished_job_runs_again_only_when_told_to(cluster, tmp_path):
    manifest = job("once", python("import sys; open(sys.argv[1], 'a').write('x')", tmp_path / "runs"))
    cluster.client.apply_and_wait(manifest, timeout=PATIENCE)
    assert cluster.client.apply(manifest)[0].change == "unchanged"
    cluster.client.apply_and_wait(manifest, rerun=True, timeout=PATIENCE)
    assert (tmp_path / "runs").read_text() == "xx"


def test_a_killed_worker_restarts_its_whole_gang_and_a_follower_reads_every_attempt(cluster):
    gang = cluster.troupe()
    cluster.client.apply(gang.job(workers=2))
    first = gang.running(2)
    following = (line for lines in cluster.client.logs(gang.name, follow=True) for line in lines)
    assert [next(following).text for _ in first] == ["attempt 1 started"] * 2

    first[1].kill()
    assert not set(gang.running(2, starts=4)) & set(first)
    gang.succeed()
    assert sorted(line.text for line in following) == ["attempt 2 started"] * 2 + ["done"] * 2
    cluster.reaches(gang.name, "Succeeded", attempt=2, failures=1)


def test_a_running_job_with_a_ttl_is_suspended_outlives_the_ttl_and_resumes_and_completes(cluster):
    gang = cluster.troupe()
    cluster.client.apply(gang.pytorch_job(ttlSecondsAfterFinished=1))
    gang.running(2)

    cluster.client.suspend(gang.name)
    cluster.reaches(gang.name, "Suspended", active=0)
    assert not gang.alive()
    # This one needs all the room, and has the same TTL.
    cluster.client.apply_and_wait(
        job("clock", ["true"], workers=2, cpus=2, ttlSecondsAfterFinished=1), timeout=PATIENCE
    )
    until(lambda: not cluster.has("clock"), "a whole TTL has passed")
    assert cluster.client.job(gang.name).state == "Suspended"

    cluster.client.resume(gang.name)
    gang.running(2, starts=4)
    gang.succeed()
    until(lambda: not cluster.has(gang.name), "it expires")
    assert cluster.happenings(gang.name)[-2:] == ["Succeeded", "Expired"]
    assert not any(event.warning for event in cluster.client.events("job", gang.name))


@pytest.mark.parametrize("restart", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["at-peace", "restarted"])
def test_a_job_that_failed_by_exit_code_and_a_finished_job_that_is_suspended_both_expire(cluster, restart):
    failing, finishing = cluster.troupe(), cluster.troupe()
    ttl = {"ttlSecondsAfterFinished": 4 if restart else 2}
    cluster.client.apply(failing.job(restartPolicy="ExitCode", **ttl), finishing.job(**ttl))
    failing.running(1)
    finishing.running(1)
    failing.fail()
    finishing.succeed()
    assert cluster.reaches(failing.name, "Failed").completion_time
    cluster.reaches(finishing.name, "Succeeded")
    cluster.client.suspend(finishing.name)
    if restart:
        cluster.restart_scheduler()
    until(lambda: not cluster.client.jobs(), "both expire")
    until(lambda: not cluster.worker_folders(), "their folders have gone")


# Elastic jobs


def elastic(troupe, most=3):
    return troupe.job(minWorkers=1, maxWorkers=most, restartPolicy="Never", autoscaling={"targetQueue": 4})


@pytest.mark.parametrize("end", ["stopped", "fails", "completes"])
def test_a_job_that_scaled_out_starts_clean_when_it_runs_again_under_the_same_name(cluster, end):
    troupe = cluster.troupe()
    troupe.set_queue(100)
    cluster.client.apply(elastic(troupe))
    troupe.running(3)
    if end == "stopped":
        cluster.client.delete("job", troupe.name)
    else:
        troupe.fail() if end == "fails" else troupe.succeed()
        cluster.reaches(troupe.name, "Failed" if end == "fails" else "Succeeded")
    until(lambda: not troupe.alive(), "its workers have gone")

    troupe.set_queue(0)
    cluster.client.apply(elastic(troupe), rerun=True)
    troupe.running(1, starts=4)
    cluster.reaches(troupe.name, "Running", wanted=1, attempt=1, failures=0)
    troupe.set_queue(4.5)  # Just enough for a second worker, and the two together for a third.
    troupe.running(3, starts=6)
    scalings = [each.message for each in cluster.client.events("job", troupe.name) if each.reason.startswith("Scaled")]
    assert [message.partition(":")[0] for message in scalings] == ["1 -> 3", "1 -> 2", "2 -> 3"]


@pytest.mark.slow
def test_one_jobs_cooldown_never_delays_anothers(cluster):
    calming, busy = cluster.troupe(), cluster.troupe()
    calming.set_queue(100)
    cluster.client.apply(elastic(calming), elastic(busy))
    calming.running(3)
    calming.set_queue(0)

    cluster.client.apply(job("clock", ["true"], ttlSecondsAfterFinished=15))
    until(lambda: not cluster.has("clock"), "half of the cooldown has passed")
    busy.set_queue(100)
    busy.running(3)
    busy.set_queue(0)
    assert "ScaledIn" not in cluster.happenings(calming.name)

    calming.running(1, starts=3, patience=2 * PATIENCE)
    assert "ScaledIn" not in cluster.happenings(busy.name)


# Sharing the machines


def model(name, **spec):
    spec = {"storageUri": "/models/any", "replicas": 2, "memory": "800Mi", **spec}
    return {"apiVersion": "mlops.seldon.io/v1alpha1", "kind": "Model", "metadata": {"name": name}, "spec": spec}


def test_priority_holds_between_jobs_and_models(cluster):
    client, modest, urgent = cluster.client, cluster.troupe(), cluster.troupe()
    client.apply(modest.job(workers=2, memory="800Mi", restartPolicy="Never"))
    modest.running(2)

    client.apply_and_wait(model("serving", priority=5), timeout=PATIENCE)
    assert not modest.alive()
    assert "preempted" in cluster.reaches(modest.name, "Restarting", failures=0).reason

    client.apply(urgent.job(workers=2, memory="800Mi", priority=9))
    urgent.running(2)
    assert client.model("serving").state == "ScheduleFailed"
    urgent.succeed()
    until(lambda: client.model("serving").state == "ModelAvailable", "the model is back")
    assert len(modest.lives()) == 2

    client.delete("model", "serving")
    modest.running(2, starts=4)


def test_a_large_job_is_not_starved_by_a_stream_of_small_ones(cluster):
    early, large, late = [cluster.troupe() for _ in range(2)], cluster.troupe(), [cluster.troupe() for _ in range(2)]
    cluster.client.apply(*(small.job(cpus=2) for small in early))
    cluster.client.apply(large.job(workers=2, cpus=2))
    for small in early:
        small.running(1)

    early[0].succeed()
    cluster.reaches(early[0].name, "Succeeded")
    cluster.client.apply(*(small.job(cpus=1) for small in late))
    cluster.says(late[0].name, f"saved up for job {large.name}")
    early[1].succeed()
    large.running(2)
    assert not any(small.lives() for small in late)

    large.succeed()
    for small in late:
        small.running(1)
