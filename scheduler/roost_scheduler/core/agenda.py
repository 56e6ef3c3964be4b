"""The models that are yet to be reconciled."""

from collections import OrderedDict


class Agenda:
    """What has happened to a model goes before what was applied, so no rollout holds up a failover or a delete."""

    def __init__(self) -> None:
        self.pressing = OrderedDict[str, None]()
        self.backlog = OrderedDict[str, None]()

    def __bool__(self) -> bool:
        return bool(self.pressing or self.backlog)

    def __contains__(self, name: str) -> bool:
        return name in self.pressing or name in self.backlog

    def press(self, name: str) -> None:
        self.backlog.pop(name, None)
        self.pressing[name] = None

    def queue(self, name: str) -> None:
        if name not in self.pressing:
            self.backlog[name] = None
