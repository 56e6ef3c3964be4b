"""Models and jobs by state and by what they wait for. Only those that changed are looked at again."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import islice
from typing import Generic, TypeVar

from roost_scheduler.core.jobs import status as job_status
from roost_scheduler.core.jobs.objects import Job, Run
from roost_scheduler.core.models import status as model_status
from roost_scheduler.core.models.objects import Model
from roost_scheduler.core.state import State
from roost_scheduler.web.causes import Causes
from roost_scheduler.web.history import Size, Traffic, note_size

Life = TypeVar("Life")


@dataclass(slots=True, eq=False)
class Entry(Generic[Life]):
    """It lasts for one life of a model or one run of a job, so the same name starts with a clean history."""

    life: Life
    state: str = ""
    cause: str = ""
    sizes: list[Size] = field(default_factory=list)
    traffic: Traffic | None = None


class Register(Generic[Life]):
    """The objects of one kind."""

    def __init__(self) -> None:
        self.entries: dict[str, Entry[Life]] = {}
        self.states: defaultdict[str, int] = defaultdict(int)
        self.waiting: dict[str, dict[str, float]] = {}  # By cause: who, and since when. The longest wait is first.
        self.stale: dict[str, object] = {}  # Changed, and not yet counted again. Only the keys matter.
        self._sorted: list[str] | None = None

    @property
    def names(self) -> list[str]:
        if self._sorted is None:
            self._sorted = sorted(self.entries)
        return self._sorted

    def enter(self, name: str, life: Life, state: str, cause: str, now: float) -> Entry[Life]:
        entry = self.entries.get(name)
        if entry is None or entry.life is not life:
            self.strike(name)
            entry = self.entries[name] = Entry(life)
            self._sorted = None
        else:
            self.states[entry.state] -= 1
        entry.state = state
        self.states[state] += 1
        if cause != entry.cause:
            self._end_wait(name, entry)
            entry.cause = cause
            if cause:
                self.waiting.setdefault(cause, {})[name] = now
        return entry

    def strike(self, name: str) -> None:
        if entry := self.entries.pop(name, None):
            self._sorted = None
            self.states[entry.state] -= 1
            self._end_wait(name, entry)

    def _end_wait(self, name: str, entry: Entry[Life]) -> None:
        if entry.cause:
            del self.waiting[entry.cause][name]


class Census:
    """Of one core's state. A core that is built anew gets a new census."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.models, self.jobs = Register[Model](), Register[Run]()
        self.models.stale.update(state.models)
        self.jobs.stale.update(state.jobs.by_name)

    @property
    def backlog(self) -> int:
        return len(self.models.stale) + len(self.jobs.stale)

    def recount(self, most: int) -> list[str]:
        """Looks at so many of the objects that changed, and returns the models among them."""
        causes = Causes(self.state)
        jobs = _take(self.jobs.stale, most)
        for name in jobs:
            self._count_job(name, self.state.jobs.by_name.get(name), causes)
        models = _take(self.models.stale, most - len(jobs))
        for name in models:
            self._count_model(name, self.state.models.get(name), causes)
        return models

    def _count_model(self, name: str, model: Model | None, causes: Causes) -> None:
        if model is None:
            self.models.strike(name)
            return
        state, serving = self.state, model.serving
        model_state = model_status.state_of(state, model.newest)
        entry = self.models.enter(name, model, model_state, causes.of_model(model), state.now)
        note_size(entry.sizes, state.now, serving.wanted, len(serving.loaded))

    def _count_job(self, name: str, job: Job | None, causes: Causes) -> None:
        if job is None or not job_status.is_visible(job):
            self.jobs.strike(name)
            return
        entry = self.jobs.enter(name, job.run, job_status.state_of(job), causes.of_job(job), self.state.now)
        note_size(entry.sizes, self.state.now, job.run.count if job.is_active else 0, job_status.active_workers(job))


def _take(stale: dict[str, object], most: int) -> list[str]:
    names = list(islice(stale, most))
    for name in names:
        del stale[name]
    return names
