"""A version is one content. Other bytes at the same URI are a new version, never a second kind of copy."""

from roost_scheduler.core.definitions import Content, Kind
from roost_scheduler.core.events import Finding
from roost_scheduler.core.models import caches, catalog, copies
from roost_scheduler.core.models.objects import FAILED, Model
from roost_scheduler.core.outcome import Applied, Change
from roost_scheduler.core.state import State


def refresh(state: State, finding: Finding) -> Applied:
    """Acts on what an agent found at the URI of a model's newest version."""
    name, found = finding.model, finding.content
    model = catalog.current(state, name)
    if model is None or (version := model.newest).number != finding.version:
        return Applied(Kind.MODEL, name, Change.UNCHANGED, catalog.last_version(state, name))
    if found and version.content and found.fingerprint != version.content.fingerprint:
        _succeed(state, model, found, "there is new content at its URI")
        return Applied(Kind.MODEL, name, Change.CHANGED, model.number)
    if found and version.content:
        version.content = found  # With this stamp, the next check need not download it.
    # Whoever asks has probably mended something, and should hear of the next attempt rather than the last.
    for copy in [copy for copy in version.copies if copy.phase is FAILED]:
        copies.forget(state, copy)
    if not version.content:
        version.learned = ()
        if not version.copies and not version.measured:  # Its size, and what agents keep of it, are of older bytes.
            version.size = 0
            caches.drop_all(state, version)
        copies.rebook(state, version)
    version.retry_at = version.setbacks = 0
    catalog.edited(state, model)
    return Applied(Kind.MODEL, name, Change.UNCHANGED, model.number)


def replace_orphans(state: State) -> None:
    """Gives a successor to each newest version whose content turned out to exist nowhere."""
    for version in state.orphaned:
        # A rollback fails instead: what its URI holds now is what the user is getting away from.
        if (model := catalog.current(state, version.name)) and model.newest is version and not version.is_rollback:
            why = f"the content of version {version.number} is gone from its URI and from every agent"
            _succeed(state, model, None, why)
            model.newest.remark = f"{why}, so this is what the URI holds now"
    state.orphaned.clear()


def _succeed(state: State, model: Model, content: Content | None, why: str) -> None:
    catalog.update(state, model.newest.definition, content, with_canary=True, why=why)
