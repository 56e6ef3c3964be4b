"""Decides when the newest version takes the traffic over from the live one."""

from roost_scheduler.core.models import canary
from roost_scheduler.core.models.objects import COMING, GOING, Concession, Model
from roost_scheduler.core.state import State


def advance(state: State, model: Model) -> bool:
    """Returns whether the newest version should be live from now on. Call it once that has been staffed.

    Its minimum may be far less than the traffic needs, so it takes over only with as many copies as the live one
    has. Where there is no room for that, the live one gives up a copy for each of its own, and they share.
    """
    newest, live = model.newest, model.live
    loaded = len(newest.loaded) if newest.wanted else 0
    if live is None or not live.wanted:
        return loaded > 0
    if loaded < newest.minimum or not canary.passed(state, model):
        live.concession = None
        return False
    conceded = live.concession.given if live.concession else 0
    unheard = len(live.absences) if state.recovery else 0
    if loaded >= min(newest.wanted, len(live.loaded) + unheard + conceded):
        return True
    is_loading = any(copy.phase in COMING and not copy.failures for copy in newest.copies)
    if is_loading or unheard or any(copy.phase in GOING for copy in live.copies):
        return False
    if loaded <= conceded:  # The room that was given up has brought no more copies.
        return True
    live.concession = Concession(given=loaded, kept=len(live.loaded) + conceded - loaded)
    return False
