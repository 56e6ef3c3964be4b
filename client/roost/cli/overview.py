"""What `roost status` prints. However large the cluster, it fits one screen."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from roost.cli import tables
from roost.cli.output import Table, cut, plain, say, screen_width
from roost.client import Client
from roost.kinds import Kind
from roost.references import first_of
from roost.statuses import ModelStatus, Status
from roost_common.words import count

_TROUBLES, _SERVERS = 4, 6  # As many as fit in 24 lines, with a prompt.
# The states that need a look, the most urgent first.
_UNSETTLED = (
    *("ModelFailed", "ScheduleFailed", "NoReplicas", "Degraded", "Pending", "Restarting", "Waiting"),
    *("ModelProgressing", "Failed", "ModelTerminating"),
)


def show(client: Client) -> None:
    everything, width = {kind: client.get(kind) for kind in Kind}, screen_width()

    def say_within(lines: Iterable[str]) -> None:
        say(*(cut(plain(line), width) for line in lines))

    say_within(_troubles(each for statuses in everything.values() for each in statuses if _waits(each)))
    if servers := everything[Kind.SERVER]:
        say("")
        headings = "SERVER", *tables.headings(Kind.SERVER)[1:]
        Table(*headings, optional=tables.RESOURCES, room=width).show(map(tables.row, servers[:_SERVERS]))
        say_within(_more(servers[_SERVERS:]))
    say_within(["", *(_tally(kind, statuses) for kind, statuses in everything.items())])


def _troubles(unsettled: Iterable[Status]) -> Iterator[str]:
    """Those with the same reason take one place, so a thousand of them cannot hide another."""
    alike = defaultdict[tuple[Kind, str], list[Status]](list)
    for each in unsettled:
        alike[each.kind, each.summary].append(each)
    groups = sorted(alike.values(), key=lambda group: (_urgency(group[0]), -len(group)))
    if not groups:
        yield "Nothing is waiting."
    for group in groups[:_TROUBLES]:
        yield f"{first_of(group)} is {group[0].state}"
        if group[0].reason:
            yield f"  {plain(group[0].reason)}"
    yield from _more([each for group in groups[_TROUBLES:] for each in group])


def _waits(status: Status) -> bool:
    if isinstance(status, ModelStatus) and (
        status.available_replicas < status.wanted_replicas or not status.rolled_out
    ):
        return True
    return status.state in _UNSETTLED


def _urgency(status: Status) -> int:
    return _UNSETTLED.index(status.state) if status.state in _UNSETTLED else _UNSETTLED.index("ModelProgressing")


def _more(unshown: Sequence[Status]) -> list[str]:
    commands = ", ".join(f"`roost get {kind}s`" for kind in dict.fromkeys(each.kind for each in unshown))
    return [f"and {len(unshown)} more: see {commands}"] if unshown else []


def _tally(kind: Kind, statuses: Sequence[Status]) -> str:
    states = ", ".join(f"{number} {state}" for state, number in Counter(each.state for each in statuses).most_common())
    return count(len(statuses), kind) + (f": {states}" if states else "")
