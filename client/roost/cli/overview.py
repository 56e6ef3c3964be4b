"""What `roost status` prints. However large the cluster, it fits one screen."""

from collections import Counter
from collections.abc import Sequence

from roost.cli import tables
from roost.cli.output import Table, say
from roost.client import Client
from roost.kinds import Kind
from roost.statuses import ModelStatus, Status
from roost_common.words import count

_ROWS = 10
# The states that need a look, the most urgent first.
_UNSETTLED = (
    *("ModelFailed", "ScheduleFailed", "NoReplicas", "Degraded", "Pending", "Restarting", "Waiting"),
    *("ModelProgressing", "Failed", "ModelTerminating"),
)


def show(client: Client) -> None:
    everything = {kind: client.get(kind) for kind in Kind}
    unsettled = sorted((each for statuses in everything.values() for each in statuses if _waits(each)), key=_urgency)
    if unsettled:
        say("Waiting or failed")
        Table("OBJECT", "STATE", "REASON").show((each.label, each.state, each.reason) for each in unsettled[:_ROWS])
        _more(unsettled, "`roost get KIND` lists them all")
    else:
        say("Nothing is waiting.")
    if servers := everything[Kind.SERVER]:
        say("", "Servers")
        Table(*tables.headings(Kind.SERVER), optional=tables.RESOURCES).show(map(tables.row, servers[:_ROWS]))
        _more(servers, "`roost get servers` lists them all")
    say("", *(_tally(kind, statuses) for kind, statuses in everything.items()))


def _waits(status: Status) -> bool:
    if isinstance(status, ModelStatus) and (
        status.available_replicas < status.wanted_replicas or not status.rolled_out
    ):
        return True
    return status.state in _UNSETTLED


def _urgency(status: Status) -> int:
    return _UNSETTLED.index(status.state) if status.state in _UNSETTLED else _UNSETTLED.index("ModelProgressing")


def _more(statuses: Sequence[Status], advice: str) -> None:
    if len(statuses) > _ROWS:
        say(f"and {len(statuses) - _ROWS} more: {advice}")


def _tally(kind: Kind, statuses: Sequence[Status]) -> str:
    states = ", ".join(f"{number} {state}" for state, number in Counter(each.state for each in statuses).most_common())
    return count(len(statuses), kind) + (f": {states}" if states else "")
