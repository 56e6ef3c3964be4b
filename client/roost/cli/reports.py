"""What `roost apply` and `roost refresh` print."""

from collections.abc import Iterator

from roost.cli import output
from roost.client import Client
from roost.errors import NotFound
from roost.kinds import Kind
from roost.manifests.reader import Manifests
from roost.references import first_of, metadata_of
from roost.removals import prune_selector
from roost.results import Applied, Check, Forecast, Plan
from roost.statuses import JobStatus

_NOTES: dict[Check | None, str] = {Check.NEW_CONTENT: "there is new content at its URI"}
REFRESH_NOTES = _NOTES | {Check.UPLOADED: "it was uploaded, so to send new content, apply its manifest again"}


class Applications:
    """Prints results as they come: those of the request, and those of checks that had to wait."""

    def __init__(
        self, client: Client, warnings: list[str], *, will_wait: bool, notes: dict[Check | None, str] = _NOTES
    ) -> None:
        self._client, self._warnings, self._will_wait, self._notes = client, warnings, will_wait, notes

    def __call__(self, results: list[Applied]) -> None:
        warnings, self._warnings = self._warnings, []
        _warn([*warnings, *self._owed_checks(results)])
        idle = [each.name for each in results if each.kind is Kind.JOB and each.change == "unchanged"]
        finished = finished_jobs(self._client, idle)
        lines = []
        for each in results:
            note = self._notes.get(each.check)
            if each.kind is Kind.JOB and (job := finished.get(each.name)):
                note = f"it has already {job.state.lower()}, and --rerun starts a fresh run"
            lines.append(f"{each.label} {each.change}" + (f": {note}" if note else ""))
        output.say(*lines)

    def _owed_checks(self, results: list[Applied]) -> Iterator[str]:
        """One warning for each cause. A wait gets past a first load by itself, but may need an agent started."""
        advice = "waiting for one" if self._will_wait else "use --wait, or `roost refresh` later"
        for cause in [Check.NO_AGENT] if self._will_wait else [Check.NO_AGENT, Check.TOO_EARLY]:
            if owed := [each for each in results if each.check is cause]:
                yield f"not yet checked for new content: {first_of(owed)}: {owed[0].problem}; {advice}"


def unselected(manifests: Manifests, selector: str) -> list[str]:
    """A warning about objects that could be dropped from the manifests and never be pruned."""
    wanted = prune_selector(selector)
    if not (strays := [each for each in manifests.objects if not wanted.matches(metadata_of(each.definition).labels)]):
        return []
    return [f"{strays[0].place}: {first_of(strays)} does not match the selector, so --prune will never delete it"]


def finished_jobs(client: Client, names: list[str]) -> dict[str, JobStatus]:
    try:
        jobs = client.jobs() if names[1:] else map(client.job, names)
        wanted = set(names)
        return {job.name: job for job in jobs if job.has_finished and job.name in wanted}
    except NotFound:  # It has just expired.
        return {}


def show_plan(warnings: list[str], plan: Plan) -> None:
    _warn(warnings)
    output.say(*(f"{each.label} {each.change} (dry run)" for each in plan.results))
    output.section("Placement", output.Table("OBJECT", "FITS", "REPLICAS", "REASON"), map(_forecast, plan.forecasts))
    output.section(
        "Would make way",
        output.Table("OBJECT", "ACTION", "REASON"),
        ((f"{each.kind}/{each.name}", each.reason, each.message) for each in plan.evictions),
    )


def _forecast(forecast: Forecast) -> tuple[str, ...]:
    where = ",".join(forecast.replicas) or "-"
    return f"{forecast.kind}/{forecast.name}", "yes" if forecast.fits else "no", where, forecast.reason


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        output.complain("warning", warning)
