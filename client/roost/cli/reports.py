"""What `roost apply` prints."""

from roost.cli import output
from roost.client import Client
from roost.errors import NotFound
from roost.kinds import Kind
from roost.results import Applied, Forecast, Plan
from roost.statuses import JobStatus


def show_applied(client: Client, warnings: list[str], results: list[Applied]) -> None:
    _warn(warnings)
    finished = finished_jobs(
        client, [each.name for each in results if each.kind is Kind.JOB and each.change == "unchanged"]
    )
    lines = []
    for each in results:
        job = finished.get(each.name) if each.kind is Kind.JOB else None
        note = f": it has already {job.state.lower()}, and --rerun starts a fresh run" if job else ""
        lines.append(f"{each.label} {each.change}{note}")
    output.say(*lines)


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
