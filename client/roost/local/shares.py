"""Divides one machine between its agents, so that nothing is promised twice."""

from dataclasses import dataclass

from roost_agent import gpus, machine


@dataclass(frozen=True)
class Share:
    memory: int
    millicpus: int
    gpus: tuple[int, ...]

    @property
    def flags(self) -> list[str]:
        devices = [f"--gpu={index}" for index in self.gpus] or ["--no-gpus"]
        return [f"--memory={self.memory}", f"--cpus={self.millicpus / 1000}", *devices]


def divide(memory: int, millicpus: int, gpu_count: int, agents: int) -> list[Share]:
    """Memory and CPUs go in equal parts. GPUs are dealt out whole, so some agents may get none."""
    dealt = (tuple(range(first, gpu_count, agents)) for first in range(agents))
    return [Share(memory // agents, millicpus // agents, indexes) for indexes in dealt]


def of_this_machine(agents: int) -> list[Share]:
    return divide(machine.memory(), machine.millicpus(), len(gpus.offered({})), agents)
