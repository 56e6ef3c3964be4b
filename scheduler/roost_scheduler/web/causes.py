"""Why a model or a job waits, as one word of a fixed set: the type of a refusal, or one of those below."""

from collections import Counter
from collections.abc import Callable, Hashable
from functools import partial

from roost_scheduler.core.jobs import gangs
from roost_scheduler.core.jobs import objects as jobs
from roost_scheduler.core.models.objects import RESERVED, Model
from roost_scheduler.core.placement.filters import refuse
from roost_scheduler.core.placement.refusals import FailedToLoad, NoReplicas
from roost_scheduler.core.placement.resources import Demand, Needs
from roost_scheduler.core.placement.verdicts import Objection, judge, objection_to
from roost_scheduler.core.state import State

CANARY_REJECTED = "CanaryRejected"
RECONNECTING = "AgentsReconnecting"
MAKING_WAY = "MakingWay"
QUEUED = "Queued"
BACKING_OFF = "BackingOff"


class Causes:
    """Good for as long as the state does not change. Thousands of waiters tend to share a few demands."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._known: dict[Hashable, str] = {}

    def of_model(self, model: Model) -> str:
        """Empty if it waits for nothing, or only for a load that is going well."""
        state, version = self._state, model.newest
        if version.trial and version.trial.rejection:
            return CANARY_REJECTED
        if not version.wanted:
            return ""
        for copy in version.copies:
            if copy.failures:
                return FailedToLoad.__name__
            if copy.phase is RESERVED:
                return MAKING_WAY
        if state.recovery and version in state.recovery.held:
            return RECONNECTING
        if version not in state.waiting:
            return ""
        need = version.minimum if version.short else version.wanted
        find = partial(self._refusal, version.demand.needs, need, partial(objection_to, version))
        return find() if version.copies else self._shared((version.demand, need), find)

    def of_job(self, job: jobs.Job) -> str:
        if not job.is_active:
            return ""
        if shape := self._state.jobs.queue.shapes.get(job):
            return self._shared(shape, partial(self._gang_refusal, shape[1]))
        if self._state.now < job.run.restart_at:
            return BACKING_OFF
        if any(worker.lapses_at for worker in job.workers):
            return RECONNECTING
        return MAKING_WAY if any(worker.stage is jobs.RESERVED for worker in job.gang) else ""

    def _shared(self, key: Hashable, find: Callable[[], str]) -> str:
        if key not in self._known:
            self._known[key] = find()
        return self._known[key]

    def _gang_refusal(self, demands: tuple[Demand, ...]) -> str:
        plan = gangs.plan(demands, gangs.rooms_for(self._state.fleet, demands))
        if (unmet := plan.unmet) is None:
            return QUEUED
        return self._refusal(unmet.needs, 1, lambda each: refuse(unmet, each, plan.rooms.get(each, each.room)))

    def _refusal(self, needs: Needs, need: int, objection: Objection) -> str:
        """The commonest, among the servers that come nearest to taking it."""
        fleet = self._state.fleet
        candidates = (each for each in fleet.servers.values() if each.replicas and needs.server in ("", each.name))
        verdicts = [judge(server, need, objection) for server in fleet.suiting(needs) or candidates]
        if not verdicts:
            return NoReplicas.__name__
        if any(verdict.fits for verdict in verdicts):
            return QUEUED
        return Counter(type(verdict.main_refusal).__name__ for verdict in verdicts).most_common(1)[0][0]
