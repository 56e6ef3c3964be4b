"""The agent's side of a worker, with real processes and no scheduler."""

import asyncio
import os
import socket

import psutil
import pytest

import roost
from roost_agent.workers import Workshop, WorkshopSettings, lease
from roost_agent.workers.guard.folder import WorkerFolder
from roost_agent.workers.guard.lease import LeaseFile, now
from roost_agent.workers.guard.output import SEGMENT_BYTES
from roost_agent.workers.worker import Worker
from roost_proto import link_pb2
from tests.support.agents import gone
from tests.support.jobs import kill_workers, python, worker_processes
from tests.support.waiting import eventually

State = link_pb2.WorkerReport.State

# The child starts a session of its own, clears its variables and ignores SIGTERM: as hard to find and end as any.
WITH_A_STUBBORN_CHILD = """
import os, signal, subprocess, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
child = subprocess.Popen(["sleep", "100"], start_new_session=True, env=os.environ if "plain" in sys.argv else {})
signal.signal(signal.SIGTERM, signal.SIG_IGN if "deaf" in sys.argv else signal.SIG_DFL)
print(os.getpid(), child.pid)
time.sleep(0 if "brief" in sys.argv else 100)
"""


class Bench:
    """Plays the scheduler to a workshop."""

    def __init__(self, folder, lease_seconds=600):
        self.folder, self.reports, self.answers = folder, {}, {}
        self.workshop = Workshop(folder, WorkshopSettings(1000, (), "127.0.0.1", lease_seconds), self._take)

    async def __aenter__(self):
        await self.workshop.__aenter__()
        self.hello()
        self.workshop.set_connected(True)
        return self

    async def __aexit__(self, *_):
        kill_workers(self.folder)
        await self.workshop.__aexit__()
        assert (self.folder / "guards.log").read_text() == ""

    def _take(self):
        for message in self.workshop.take_messages():
            self.reports.update((report.worker, report) for report in message.reports.workers)
            if message.HasField("log"):
                self.answers[message.log.request] = message.log

    def hello(self):
        self.workshop.fill_hello(hello := link_pb2.Hello())
        return hello

    def order(self, **orders):
        self.workshop.obey(link_pb2.Orders(**orders))

    def start(self, command, worker=1, **group):
        self.order(starts=[{"worker": worker, "world_size": 1, "group": {"command": command, **group}}])

    async def ended(self, worker=1):
        await eventually(lambda: worker in self.reports and self.reports[worker].state, "the worker ends")
        report = self.reports[worker]
        return State.Name(report.state), report.error or report.exit_code

    async def read(self, worker=1, **request):
        self.order(log_requests=[{"request": 1, "worker": worker, **request}])
        return await eventually(lambda: self.answers.pop(1, None), "the log is read")

    async def family(self, *traits, **group):
        self.start(python(WITH_A_STUBBORN_CHILD, *traits), **group)
        printed = b""
        while not printed.endswith(b"\n"):
            printed += (await self.read(follow=True, offset=len(printed))).data
        return [int(pid) for pid in printed.split()]


def all_gone(pids):
    return not any(process.pid in pids and not gone(process) for process in psutil.process_iter())


@pytest.fixture
async def bench(tmp_path):
    async with Bench(tmp_path / "workers") as bench:
        yield bench


async def test_a_stopped_worker_may_use_its_grace_period(bench):
    saves = "import signal, sys, time\nsignal.signal(15, lambda *_: (time.sleep(0.1), sys.exit(7)))\nprint(1)\n"
    bench.start(python(saves + "time.sleep(100)"))
    await bench.read(follow=True)
    bench.order(stops=[1])
    assert await bench.ended() == ("EXITED", 7)


async def test_what_ignores_sigterm_is_killed_after_the_grace_period_in_whatever_session(bench):
    pids = await bench.family("deaf", grace_seconds=0)
    bench.order(stops=[1])
    assert await bench.ended() == ("EXITED", 137)
    assert all_gone(pids)


async def test_what_a_command_leaves_behind_goes_before_its_end_is_reported(bench):
    pids = await bench.family("brief", grace_seconds=0)
    assert await bench.ended() == ("EXITED", 0)
    assert all_gone(pids)


async def test_a_worker_does_not_outlive_its_guard(bench):
    pids = await bench.family("deaf")
    psutil.Process(pids[0]).parent().kill()
    assert await bench.ended() == ("LOST", "its guard was killed, or its machine restarted")
    await eventually(lambda: all_gone(pids), "the worker has gone")


async def test_a_worker_does_not_outlive_its_guard_and_the_keeper_together(bench):
    pids = await bench.family("deaf", "plain")
    guard, keeper = psutil.Process(pids[0]).parents()[:2]
    keeper.kill()
    guard.kill()
    assert (await bench.ended())[0] == "LOST"
    assert all_gone(pids)


async def test_a_killed_keeper_costs_no_worker_and_is_replaced(bench):
    pids = await bench.family(grace_seconds=0)
    (keeper := psutil.Process(pids[0]).parents()[1]).kill()
    await eventually(lambda: not keeper.is_running(), "the keeper has gone")
    bench.start(["true"], worker=2)
    assert await bench.ended(2) == ("EXITED", 0)
    assert bench.reports[1].state == State.RUNNING
    assert not all_gone(pids[:1])


async def test_a_worker_stops_when_its_lease_lapses_and_no_other_starts(tmp_path):
    async with Bench(tmp_path, lease_seconds=1) as bench:
        bench.workshop.set_connected(False)
        bench.start(["sleep", "100"])
        state, why = await bench.ended()
        assert state == "LOST"
        assert "lease lapsed" in why

        bench.start(["touch", str(tmp_path / "ran")], worker=2)
        assert (await bench.ended(2))[0] == "LOST"
        assert not (tmp_path / "ran").exists()


async def test_the_lease_is_renewed_while_the_agent_is_connected(bench):
    bench.start(["sleep", "100"])
    file = LeaseFile(bench.folder)
    first_deadline = now() + file.seconds_left()
    await eventually(lambda: now() + file.seconds_left() > first_deadline + 0.2, "the deadline moves on")


def test_an_agent_that_was_frozen_renews_no_lease_until_a_dead_stream_would_have_shown(tmp_path, monkeypatch):
    clock = [1000]
    for module in ("roost_agent.workers.lease", "roost_agent.workers.guard.lease"):
        monkeypatch.setattr(f"{module}.now", lambda: clock[0])
    renewer, file = lease.Lease(tmp_path, 600), LeaseFile(tmp_path)
    renewer.set_connected(True)

    def left_after(seconds):
        clock[0] += seconds
        renewer.tick()
        renewer.publish()
        return file.seconds_left()

    assert left_after(1) == 600
    assert left_after(500) == 100
    assert [left_after(1) for _ in range(8)] == [99, 98, 97, 96, 95, 94, 93, 600]


@pytest.mark.parametrize(
    ("command", "group", "why"),
    [
        (["no-such-program"], {}, "cannot run the command 'no-such-program': No such file or directory"),
        (["echo hi"], {}, "cannot run the command 'echo hi': No such file or directory"),
        (["/"], {}, "cannot run the command '/': Permission denied"),
        (["true"], {"working_dir": "/no/such"}, "cannot use the working folder '/no/such': No such file or directory"),
        (["true", "\0"], {}, "cannot run the command 'true': embedded null byte"),
        (
            ["true", "$(BIG)" * 1000],
            {"env": {"BIG": "x" * 1000}, "expand_command": True},
            "its command expands past the limit of 256 KiB",
        ),
    ],
)
async def test_a_command_that_cannot_run_is_unstartable(bench, command, group, why):
    bench.start(command, **group)
    assert await bench.ended() == ("UNSTARTABLE", why)


async def test_a_worker_whose_folder_cannot_be_made_is_lost_and_not_started(bench):
    (bench.folder / "1").touch()
    bench.start(["true"])
    assert await bench.ended() == ("LOST", "its agent could not set it up: File exists")


async def test_a_stop_right_behind_the_start_is_not_missed(bench):
    bench.start(["sleep", "100"])
    bench.order(stops=[1])
    assert await bench.ended() == ("EXITED", 143)


async def test_a_stop_or_a_purge_of_an_unknown_worker_is_answered(bench):
    bench.order(stops=[1], purges=[2])
    assert [(await bench.ended(worker))[0] for worker in (1, 2)] == ["LOST", "LOST"]


async def test_a_purge_ends_a_worker_and_removes_its_folder_but_not_what_it_links_to(bench, tmp_path):
    (kept := tmp_path / "kept").mkdir(mode=0o755)
    bench.start(["sh", "-c", 'mkdir -p a/b; chmod 500 a; ln -s "$0" link; echo; sleep 100', str(kept)])
    await bench.read(follow=True)
    bench.order(purges=[1])
    assert await bench.ended() == ("EXITED", 143)
    assert not bench.hello().workers
    await eventually(lambda: not (bench.folder / "1").exists(), "the folder has gone")
    assert kept.stat().st_mode & 0o777 == 0o755


async def test_a_new_agent_knows_how_workers_ended_and_clears_what_is_half_made(tmp_path):
    async with Bench(tmp_path) as bench:
        bench.start(python("print('result'); raise SystemExit(5)"))
        assert await bench.ended() == ("EXITED", 5)
        before = bench.hello()
    (tmp_path / "2" / "work").mkdir(parents=True)
    async with Bench(tmp_path) as bench:
        assert bench.hello() == before
        assert (await bench.read()).data == b"result\n"
    assert not (tmp_path / "2").exists()


async def test_stopping_all_reports_workers_lost_and_starts_no_more(bench):
    bench.start(["sleep", "100"])
    await bench.workshop.stop_all()
    bench.start(["sleep", "100"], worker=2)
    assert await bench.ended(1) == ("LOST", "its agent was stopped")
    assert await bench.ended(2) == ("LOST", "its agent was stopping")
    assert not worker_processes(bench.folder)


async def test_an_agent_that_will_not_wait_for_the_grace_period_kills_its_workers(tmp_path):
    bench = await Bench(tmp_path).__aenter__()
    pids = await bench.family("deaf", grace_seconds=1000)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(bench.workshop.stop_all(), 0.05)
    await bench.workshop.__aexit__()
    assert all_gone(pids)


async def test_a_gangs_port_is_kept_from_other_agents_and_free_for_the_worker(bench):
    bench.start(["sleep", "100"])
    port = (await eventually(lambda: bench.reports.get(1), "it runs")).master_port
    with socket.socket(type=socket.SOCK_DGRAM) as claim, pytest.raises(OSError, match="in use"):
        claim.bind(("127.0.0.1", port))
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", port))


async def test_logs_are_bounded_and_a_reader_skips_what_is_no_longer_kept(bench):
    written = 3 * SEGMENT_BYTES + 3
    bench.start(python(f"import sys; sys.stdout.buffer.write(bytes({written - 3})); sys.stderr.write('end')"))
    await bench.ended()
    assert sum(path.stat().st_size for path in (bench.folder / "1" / "logs").iterdir()) == SEGMENT_BYTES + 3

    first = await bench.read()
    assert (len(first.data), first.next_offset, first.end) == (2**18, 2 * SEGMENT_BYTES + 2**18, False)
    last = await bench.read(offset=written - 3)
    assert (last.data, last.next_offset, last.end) == (b"end", written, True)


async def test_a_follower_is_answered_when_there_is_news_unless_it_has_cancelled(bench):
    bench.start(["sleep", "100"])
    bench.order(log_requests=[{"request": 7, "worker": 1, "follow": True}])
    assert (await bench.read()).end
    assert not bench.answers
    bench.order(log_cancellations=[7], stops=[1])
    assert (await bench.read(follow=True)).end
    assert not bench.answers


async def test_any_program_can_report_its_queue_and_nonsense_is_ignored(bench):
    bench.start(["sh", "-c", 'echo 2.5 > "$ROOST_QUEUE_FILE"; sleep 100'])
    await eventually(lambda: 1 in bench.reports and bench.reports[1].queue == 2.5, "the level is reported")
    worker = Worker(WorkerFolder(bench.folder, 1), link_pb2.WorkerStart())
    for moment, nonsense in enumerate(("nan", "-1", "inf", "many", "")):
        worker.folder.queue.write_text(nonsense)
        os.utime(worker.folder.queue, (moment, moment))
        assert worker.fresh_queue() is None


def test_reporting_a_queue_never_fails_for_want_of_an_agent(tmp_path, monkeypatch):
    roost.report_queue(1)
    monkeypatch.setenv("ROOST_QUEUE_FILE", str(tmp_path / "queue"))
    roost.report_queue(1)
    assert not (tmp_path / "queue").exists()

    (tmp_path / "queue").touch()
    for level in (123456.75, 2):
        roost.report_queue(level)
    assert float((tmp_path / "queue").read_text()) == 2
    with pytest.raises(ValueError, match="from 0 up"):
        roost.report_queue(-1)
