"""Why a replica or a server will not take a copy. These are the words that users read."""

from typing import ClassVar

from msgspec import Struct

from roost_common.words import count, size

_PLURALS = {"is": "are", "has": "have", "lacks": "lack", "failed": "failed"}


class Refusal(Struct, frozen=True, order=True, gc=False):
    """Of several that read the same but for their numbers, the greatest is the nearest miss."""

    verb: ClassVar[str] = "is"

    def cause(self) -> str:
        raise NotImplementedError

    def numbers(self) -> str:
        return ""

    def describe(self, subjects: int = 1) -> str:
        """What follows `pool/0`, or `2 of 3 replicas`."""
        text = f"{self.verb if subjects == 1 else _PLURALS[self.verb]} {self.cause()}"
        return f"{text} ({numbers})" if (numbers := self.numbers()) else text


class NoReplicas(Refusal, frozen=True):
    verb = "has"

    def cause(self) -> str:
        return "no replicas"


class TooFewReplicas(Refusal, frozen=True):
    have: int
    need: int
    verb = "has"

    def cause(self) -> str:
        return "too few replicas"

    def numbers(self) -> str:
        return f"need {self.need}, {count(self.have, 'is', 'are')} connected"


class NotNamed(Refusal, frozen=True):
    server: str

    def cause(self) -> str:
        return f"not the server that it is tied to, {self.server}"


class Private(Refusal, frozen=True):
    def cause(self) -> str:
        return "private"

    def numbers(self) -> str:
        return "not shared: only for what names the server"


class LacksCapabilities(Refusal, frozen=True):
    missing: tuple[str, ...]
    verb = "lacks"

    def cause(self) -> str:
        return f"{'capability' if len(self.missing) == 1 else 'capabilities'} {', '.join(self.missing)}"


class LacksLabel(Refusal, frozen=True):
    label: str
    verb = "lacks"

    def cause(self) -> str:
        return f"the label {self.label}"


class RunsNoJobs(Refusal, frozen=True):
    def cause(self) -> str:
        return "not open to jobs"

    def numbers(self) -> str:
        return "start an agent with --run-jobs"


class LacksImage(Refusal, frozen=True):
    image: str
    verb = "lacks"

    def cause(self) -> str:
        return f"an --image that matches {self.image}"


class Closed(Refusal, frozen=True):
    admission: str

    def cause(self) -> str:
        return self.admission


class Crowded(Refusal, frozen=True):
    def cause(self) -> str:
        return "at the limit of copies for one replica"


class TooSmall(Refusal, frozen=True):
    total: int
    need: int
    verb = "lacks"

    def cause(self) -> str:
        return "memory even when empty"

    def numbers(self) -> str:
        return f"need {size(self.need)}, largest {size(self.total)}: it can never fit"


class LacksMemory(Refusal, frozen=True):
    free: int
    need: int
    verb = "lacks"

    def cause(self) -> str:
        return "memory"

    def numbers(self) -> str:
        return f"need {size(self.need)}, most free {size(max(0, self.free))}"


class LacksCpus(Refusal, frozen=True):
    free: int
    need: int
    verb = "lacks"

    def cause(self) -> str:
        return "CPUs"

    def numbers(self) -> str:
        return f"need {self.need / 1000:g}, most free {max(0, self.free) / 1000:g}"


class LacksGpus(Refusal, frozen=True):
    usable: int
    most_memory: int
    need: int
    need_memory: int
    verb = "lacks"

    def cause(self) -> str:
        return "free GPUs"

    def numbers(self) -> str:
        if not self.need_memory:
            return f"need {self.need} whole, at most {self.usable} free"
        return f"need {self.need} with {size(self.need_memory)}, most free on one {size(max(0, self.most_memory))}"


class TooFewGpus(LacksGpus, frozen=True):
    def cause(self) -> str:
        return "GPUs even when empty"

    def numbers(self) -> str:
        if not self.need_memory:
            return f"need {self.need}, the most on one replica is {self.usable}"
        have = f"have {self.usable}, largest {size(self.most_memory)}"
        return f"need {self.need} with {size(self.need_memory)}, {have}: it can never fit"


class StillUnloading(Refusal, frozen=True):
    def cause(self) -> str:
        return "still unloading an earlier copy"


class FailedToLoad(Refusal, frozen=True):
    verb = "failed"

    def cause(self) -> str:
        return "to load it"
