"""Pretend workers, which keep an agent's promises about them: on record before they start, and dead after a lease."""

from dataclasses import dataclass

from roost_scheduler.core.events import WorkerCondition, WorkerHolding, WorkerReport
from roost_scheduler.core.outcome import Purge, Start

LEASE = 40


@dataclass
class Process:
    start: Start
    report: WorkerReport
    told_to_stop: bool = False
    purge: bool = False

    @property
    def runs(self):
        return self.report.condition is WorkerCondition.RUNNING


class Workshop:
    def __init__(self, agent):
        self.agent, self.world = agent, agent.world
        self.machine = f"machine-{agent.id.ordinal}"
        self.processes = {}
        self.abandoned = []  # On machines that have been replaced: when each lapses, and what it is.
        self.renewed_at = 0

    @property
    def running(self):
        return [process for process in self.processes.values() if process.runs]

    def hello(self):
        return tuple(WorkerHolding(each.report, each.start.group, each.start.gpus) for each in self.processes.values())

    def obey(self, order):
        process = self.processes.get(order.worker)
        if isinstance(order, Start):
            assert process is None, f"worker {order.worker} was started twice"
            self._check_alone(order)
            report = WorkerReport(order.worker, WorkerCondition.RUNNING, master_port=order.master[1] or 29500)
            self.processes[order.worker] = Process(order, report)
            if self.world.faulty and self.world.random.random() < 0.1:
                self.end(self.processes[order.worker])
            else:
                self.agent.send(workers=[report])
        elif process is None:
            self.agent.send(workers=[WorkerReport(order.worker, WorkerCondition.LOST)])
        elif process.runs:
            process.told_to_stop = True
            process.purge |= isinstance(order, Purge)
        elif isinstance(order, Purge):
            del self.processes[order.worker]

    def end(self, process, condition=WorkerCondition.EXITED, code=0):
        self.world.tell(self.agent.id, "ends a worker of", process.start.job, process.start.worker, condition, code)
        process.report = process.report._replace(condition=condition, exit_code=code)
        self.agent.send(workers=[process.report])
        if process.purge:
            del self.processes[process.start.worker]

    def report_queue(self, process, level):
        self.agent.send(workers=[process.report._replace(queue=level)])

    def renew_leases(self):
        self.renewed_at = self.world.now

    def enforce_leases(self):
        now = self.world.now
        if self.abandoned:
            self.abandoned = [(lapses, process) for lapses, process in self.abandoned if now < lapses]
        if self.processes and not self.agent.stream and now >= self.renewed_at + LEASE:
            for process in self.running:
                self.end(process, WorkerCondition.LOST)

    def reboot(self):
        for process in self.running:
            self.end(process, WorkerCondition.LOST)

    def move_away(self):
        self.abandoned += [(self.renewed_at + LEASE, process) for process in self.running]
        self.processes = {}
        self.machine += "'"

    def _check_alone(self, start):
        for agent in self.world.agents:
            for process in (*agent.workshop.running, *(process for _, process in agent.workshop.abandoned)):
                other = process.start
                if other.job == start.job:
                    is_peer = other.attempt == start.attempt and other.rank != start.rank and other.group == start.group
                    assert is_peer or other.group.leader, f"job {start.job} runs twice at once: {other} and {start}"
                    assert other.rank != start.rank, f"job {start.job} has two workers of rank {start.rank}"
