"""What the statuses of all kinds have."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from roost.kinds import Kind
from roost.references import metadata_of, namespace_of
from roost_proto import control_pb2


@dataclass(frozen=True, slots=True)
class Status:
    kind: ClassVar[Kind]
    name: str
    state: str
    reason: str
    definition: control_pb2.Object = field(repr=False)

    @property
    def label(self) -> str:
        return f"{self.kind}/{self.name}"

    @property
    def namespace(self) -> str:
        return namespace_of(self.definition)

    @property
    def labels(self) -> dict[str, str]:
        return dict(sorted(metadata_of(self.definition).labels.items()))

    @property
    def summary(self) -> str:
        return f"{self.state}: {self.reason}" if self.reason else str(self.state)

    @property
    def has_ended(self) -> bool:
        """It has been removed, and this is the last word of it."""
        return False

    def manifest(self) -> dict[str, Any]:
        """What `roost get -o json` prints, and `apply` takes back."""
        from roost.manifests.formats import to_manifest

        status = {"state": str(self.state), "reason": self.reason, **self._details()}
        return to_manifest(self.definition) | {"status": status}

    def _details(self) -> dict[str, Any]:
        raise NotImplementedError
