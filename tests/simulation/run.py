"""One simulation: random steps under faults, then calm."""

import re
import traceback

from roost_scheduler.core.events import WorkerCondition
from tests.simulation import progress
from tests.simulation.world import World

STORY_LINES = 40


class SimulationFailed(AssertionError):
    pass


def simulate(seed, steps, story_lines=STORY_LINES):
    world = World(seed)
    try:
        Chaos(world).run(steps)
        progress.check(world)
    except Exception as error:
        problem = traceback.format_exception_only(error)[-1].strip()
        story = "\n".join(_story_of(world, problem)[-story_lines:])
        replay = f"python -m tests.simulation --seed {seed} --steps {steps}"
        raise SimulationFailed(f"seed {seed}: {problem}\n\n{story}\n\nReplay it with: {replay}") from error
    return world


def _story_of(world, problem):
    """What happened to the objects that the problem names, and to the cluster as a whole."""
    lines = [f"{time:9.2f}  {' '.join(map(str, what))}" for time, what in world.story]
    subjects = set(re.findall(r"\b[mj]\d\b", problem))
    return [
        line[:400]
        for line in lines
        if not subjects or (found := set(re.findall(r"\b[mj]\d\b", line))) & subjects or not found
    ]


class Chaos:
    def __init__(self, world):
        self.world, self.random, users = world, world.random, world.users
        # Some worlds are mostly at peace, and in some nothing gets to finish.
        trouble, demand = self.random.choice([0.2, 1, 3]), self.random.choice([0.5, 1, 2])
        weights = {
            self.proceed: 200,
            self.tick: 25,
            self.watch_traffic: 8,
            self.run_workers: 8,
            users.apply_model: 10 * demand,
            users.delete_model: 2 * demand,
            users.scale: 2 * demand,
            users.roll_back: 1 * demand,
            users.retrain: 2 * demand,
            users.wake: 2 * demand,
            users.admit: 1.5 * demand,
            users.experiment: 1 * demand,
            users.job: 5 * demand,
            self.upset_agent: 8 * trouble,
            self.upset_gateway: 0.5 * trouble,
            world.restart: 0.7 * trouble,
            world.freeze: 0.2 * trouble,
        }
        self.actions, self.weights = list(weights), list(weights.values())

    def run(self, steps):
        world = self.world
        for action in self.random.choices(self.actions, self.weights, k=steps):
            action()
            if world.deadline is not None and world.deadline <= world.now and self.random.random() < 0.6:
                world.run_batch()

    def proceed(self):
        """Someone does the next thing that they should."""
        ready = []
        for agent in self.world.agents:
            ready += self._next_for(agent)
        for gateway in self.world.gateways:
            if not gateway.is_connected and self.random.random() < 0.1:
                ready.append(gateway.connect)
            elif gateway.unapplied or gateway.finishing:
                ready.append(gateway.catch_up)
        for stream in self.world.streams.values():
            if stream is not stream.agent.stream and self.random.random() < 0.3:
                ready.append(lambda stream=stream: self.world.notice_broken(stream))
        self.random.choice(ready or [self.tick])()

    def _next_for(self, agent):
        if agent.is_hung:
            return
        if agent.work:
            yield lambda: agent.do_work(fail=self.random.random() < 0.05)
        for process in agent.workshop.processes.values():
            if process.told_to_stop and process.runs:
                yield lambda process=process: agent.workshop.end(process, code=143)
        if (stream := agent.stream) is None:
            if self.random.random() < 0.15:
                yield agent.connect
            return
        if stream.to_agent:
            yield agent.take_order
        if stream.to_scheduler:
            yield agent.deliver
        if stream.drained:
            yield agent.reboot

    def tick(self):
        roll = self.random.random()
        self.world.pass_time(650 if roll < 0.003 else 35 if roll < 0.02 else 6 if roll < 0.1 else roll / 2)

    def watch_traffic(self):
        choice = self.random.choice
        for gateway in self.world.gateways:
            if gateway.is_connected:
                gateway.report(lambda _: choice([None, (0.5, 0), (3, 0), (8, 0), (1, 9)]))

    def run_workers(self):
        workshop = self.random.choice(self.world.agents).workshop
        if running := workshop.running:
            process, roll = self.random.choice(running), self.random.random()
            if roll < 0.6:
                workshop.report_queue(process, self.random.choice([0, 1, 9]))
            elif roll < 0.97:
                workshop.end(process, code=self.random.choice([0, 0, 1, 137]))
            else:
                workshop.end(process, WorkerCondition.UNSTARTABLE)

    def upset_agent(self):
        agent = self.random.choice(self.world.agents)

        def hang_or_wake():
            agent.is_hung = not agent.is_hung and self.random.random() < 0.5
            agent.refuses_unloads = self.random.random() < 0.2

        upsets = [agent.lose_link, agent.connect, agent.reboot, agent.lose_server, agent.leave, agent.be_replaced]
        self.random.choice([*upsets, hang_or_wake, hang_or_wake, *[agent.repeat_itself] * 4])()

    def upset_gateway(self):
        if self.world.gateways:
            self.random.choice(self.world.gateways).disconnect()
