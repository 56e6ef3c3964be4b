"""Decides what an agent does about each copy. It does none of it: no I/O, no clock, no concurrency.

Orders and outcomes go in through the methods. Work to start and reports to send pile up until they are taken.

Every copy leaves the same way, whether it was removed, failed or lost: an `Unload` clears it away, and only then is
its end reported. So when the scheduler hears that a copy is gone, it is, and the copy can be assigned again.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Generic, NamedTuple, TypeVar

Model = TypeVar("Model")

_REMEMBERED_SUSPECTS = 256


class CopyId(NamedTuple):
    name: str
    version: int

    def __str__(self) -> str:
        """The name by which a server knows the copy."""
        return f"{self.name}_{self.version}"


class State(Enum):
    LOADING = auto()
    LOADED = auto()
    FAILED = auto()
    LOST = auto()
    UNLOADING = auto()
    UNLOADED = auto()
    UNLOAD_FAILED = auto()
    NEEDS_ROOM = auto()
    CONTENT_GONE = auto()


class Content(NamedTuple):
    fingerprint: str  # Of an artifact's bytes.
    stamp: str = ""  # Of what their source says about them, if that is anything to go by.


class Diagnosis(NamedTuple):
    """What is known of a failure, beyond its reason."""

    details: str = ""
    requirements: tuple[str, ...] = ()  # Capabilities that it turned out to need.


class Residence(NamedTuple):
    """What a copy takes, and where it serves. 0 is a size that is not known, or the replica's own port."""

    memory: int = 0
    http_port: int = 0
    grpc_port: int = 0
    content: Content | None = None


_NOWHERE = Residence()
_UNDIAGNOSED = Diagnosis()


@dataclass(frozen=True, slots=True)
class Assignment(Generic[Model]):
    copy: CopyId
    ticket: int
    model: Model  # Handed on to the work and to hellos, and never looked into.
    memory: int = 0  # What is booked for it.
    sized: bool = False  # The booking rests on an estimate or a measurement.
    gpus: tuple[int, ...] = ()
    content: Content | None = None  # The bytes to load, once a first load has fixed them.


@dataclass(frozen=True, slots=True)
class Load(Generic[Model]):
    """Answered by `loaded`, `needs_room` or `load_failed`. It outlasts a death of the server, and goes on after it."""

    assignment: Assignment[Model]


@dataclass(frozen=True, slots=True)
class Unload:
    """Cancels the copy's load, if there is one, then clears it away. Answered by `unloaded` or `unload_failed`."""

    copy: CopyId
    cache: bool = False  # Its artifact is worth keeping.


class Report(NamedTuple):
    copy: CopyId
    ticket: int
    state: State
    error: str = ""
    residence: Residence = _NOWHERE  # With NEEDS_ROOM, its memory is the estimate.
    diagnosis: Diagnosis = _UNDIAGNOSED


class Death(NamedTuple):
    """What is known about the end of a server process."""

    cause: str  # Completes "the server ...".
    culprit: CopyId | None = None  # Its code was running when the process ended itself.
    suspects: frozenset[CopyId] = frozenset()  # They were at work, but something else may have done it.
    gpus: tuple[int, ...] = ()  # Which server it was: each set of GPUs has its own.
    last_words: str = ""
    only: CopyId | None = None  # The process was this copy's own, and the rest of the server lives.


class AlreadyHeldError(Exception):
    """The scheduler assigned a copy that is still here: the two disagree, and need a new hello."""


@dataclass(slots=True)
class _Held(Generic[Model]):
    assignment: Assignment[Model]
    ticket: int
    state: State
    ending: State = State.UNLOADED  # What to report once an UNLOADING copy is gone.
    error: str = ""
    clearing: bool = False  # An Unload is under way.
    cache: bool = False
    residence: Residence = _NOWHERE
    diagnosis: Diagnosis = _UNDIAGNOSED


class Reconciler(Generic[Model]):
    def __init__(self) -> None:
        self._held: dict[CopyId, _Held[Model]] = {}
        self._work: list[Load[Model] | Unload] = []
        self._reports: dict[CopyId, Report] = {}  # Only the newest of each copy is worth sending.
        self._suspected: dict[CopyId, None] = {}  # Oldest first.

    # What comes out

    def take_work(self) -> list[Load[Model] | Unload]:
        work, self._work = self._work, []
        return work

    def take_reports(self) -> list[Report]:
        reports, self._reports = self._reports, {}
        return list(reports.values())

    def hello(self) -> list[tuple[Assignment[Model], State]]:
        """The holdings that open a new stream. They stand in for every report not yet taken."""
        self._reports.clear()
        return [(held.assignment, held.state) for held in self._held.values()]

    def residence(self, copy: CopyId) -> Residence:
        held = self._held[copy]
        return held.residence if held.state is State.LOADED else _NOWHERE

    def is_to_be_cached(self, copy: CopyId) -> bool:
        """The answer can turn to no while the copy's `Unload` is under way."""
        return self._held[copy].cache

    # Orders

    def assign(self, assignment: Assignment[Model]) -> None:
        if assignment.copy in self._held:
            raise AlreadyHeldError(f"{assignment.copy} was assigned while it is still here")
        self.recover(assignment, loaded=False)

    def remove(self, copy: CopyId, ticket: int, *, cache: bool = False) -> None:
        self._suspected.pop(copy, None)
        if held := self._held.get(copy):
            held.ticket = ticket
            self._end(held, State.UNLOADED, cache=cache and (held.cache or held.state is not State.UNLOADING))
        else:
            self._reports[copy] = Report(copy, ticket, State.UNLOADED)

    # What the agent finds, and how its work turns out

    def recover(self, assignment: Assignment[Model], *, loaded: bool, residence: Residence = _NOWHERE) -> None:
        """Takes on a copy that an earlier agent left whole in the folder."""
        state = State.LOADED if loaded else State.LOADING
        self._held[assignment.copy] = _Held(assignment, assignment.ticket, state, residence=residence)
        if not loaded:
            self._work.append(Load(assignment))

    def progressed(self, copy: CopyId) -> None:
        if held := self._loading(copy):
            self._report(held, State.LOADING)

    def loaded(self, copy: CopyId, residence: Residence = _NOWHERE) -> None:
        if held := self._loading(copy):
            held.state, held.residence = State.LOADED, residence
            self._report(held, State.LOADED)

    def needs_room(self, copy: CopyId, estimate: int) -> None:
        if held := self._loading(copy):
            held.residence = Residence(estimate)
            self._end(held, State.NEEDS_ROOM, cache=True)

    def load_failed(self, copy: CopyId, error: str, diagnosis: Diagnosis = _UNDIAGNOSED) -> None:
        if held := self._loading(copy):
            held.diagnosis = diagnosis
            self._end(held, State.FAILED, error)

    def content_gone(self, copy: CopyId, error: str) -> None:
        if held := self._loading(copy):
            self._end(held, State.CONTENT_GONE, error)

    def unloaded(self, copy: CopyId) -> None:
        if (held := self._held.get(copy)) and held.clearing:
            del self._held[copy]
            self._report(held, held.ending, held.error)

    def unload_failed(self, copy: CopyId, error: str) -> None:
        if not ((held := self._held.get(copy)) and held.clearing):
            return
        if held.ending is State.UNLOADED:
            held.clearing = False
            self._report(held, State.UNLOAD_FAILED, error)
        else:
            # No removal would come to try again, and the scheduler must still hear how the copy ended.
            self.unloaded(copy)

    def server_died(self, death: Death, *, cache: bool = False) -> None:
        """The culprit fails, and so does whoever is a suspect for the second time. What else was loaded is lost.

        With `cache` the lost keep their artifacts, which may be the last there are of their content.
        """
        guilty = {copy for copy in death.suspects if copy in self._suspected} | {death.culprit}
        self._suspect(death.suspects)
        for copy, held in self._held.items():
            if held.state is State.UNLOADING or held.assignment.gpus != death.gpus or death.only not in (None, copy):
                continue
            if copy in guilty:
                doing = "loading" if held.state is State.LOADING else "running"
                held.diagnosis = Diagnosis(death.last_words)
                self._end(held, State.FAILED, f"the server {death.cause} while this model was {doing}")
            elif held.state is State.LOADED:
                self._end(held, State.LOST, f"the server {death.cause}", cache=cache)

    def _loading(self, copy: CopyId) -> _Held[Model] | None:
        held = self._held.get(copy)
        return held if held and held.state is State.LOADING else None

    def _end(self, held: _Held[Model], ending: State, error: str = "", *, cache: bool = False) -> None:
        held.state, held.ending, held.error, held.cache = State.UNLOADING, ending, error, cache
        if not held.clearing:
            held.clearing = True
            self._work.append(Unload(held.assignment.copy, cache))

    def _report(self, held: _Held[Model], state: State, error: str = "") -> None:
        copy = held.assignment.copy
        residence = held.residence if state in (State.LOADED, State.NEEDS_ROOM) else _NOWHERE
        diagnosis = held.diagnosis if state is State.FAILED else _UNDIAGNOSED
        self._reports[copy] = Report(copy, held.ticket, state, error, residence, diagnosis)

    def _suspect(self, copies: Iterable[CopyId]) -> None:
        self._suspected.update(dict.fromkeys(sorted(copies)))
        while len(self._suspected) > _REMEMBERED_SUSPECTS:
            del self._suspected[next(iter(self._suspected))]
