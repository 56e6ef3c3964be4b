"""Every command, by name. Its module is imported only when it is named, so each command pays for itself alone."""

import importlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import typer
from typer.core import TyperGroup

from roost.cli.conversions import spare_validation

if TYPE_CHECKING:
    from typer._click import Command, Context, HelpFormatter


class Entry(NamedTuple):
    module: str  # In roost.cli. Its `commands` has the command.
    summary: str


SECTIONS = {
    "Start here": {
        "demo": Entry("local", "Take a short tour, on a cluster that is thrown away."),
        "up": Entry("local", "Run a whole cluster on this machine."),
    },
    "Deploy": {
        "apply": Entry("changes", "Create or update models, servers, experiments and jobs."),
        "delete": Entry("changes", "Delete them."),
        "scale": Entry("changes", "Change how many copies of a model serve."),
        "refresh": Entry("changes", "Roll out new content at a model's URI."),
        "rollback": Entry("changes", "Return a model to what served before."),
        "infer": Entry("infer", "Send a request to a model."),
        "suspend": Entry("jobs", "Stop a job's workers and release their room."),
        "resume": Entry("jobs", "Start them again."),
    },
    "Inspect": {
        "status": Entry("views", "Show the cluster on one screen."),
        "get": Entry("views", "List or watch models, servers, experiments or jobs."),
        "explain": Entry("views", "Say why an object is as it is."),
        "events": Entry("views", "Show recent history."),
        "logs": Entry("views", "Print what a model, a server or a job wrote."),
    },
    "Operate": {
        "cordon": Entry("operations", "Send no new copies to a server or replica."),
        "uncordon": Entry("operations", "End a cordon or a drain."),
        "drain": Entry("operations", "Move every copy off a server or replica."),
        "backup": Entry("operations", "Save a running scheduler's state."),
        "restore": Entry("scheduler", "Replace a stopped scheduler's state with a backup."),
        "token": Entry("access", "Print your token, or manage named ones."),
        "certificate": Entry("access", "Issue or renew a certificate."),
        "join": Entry("access", "Print the command that adds a machine."),
    },
    "Run": {
        "scheduler": Entry("scheduler", "Run the scheduler."),
        "agent": Entry("agent", "Run one replica of a server."),
        "mlserver": Entry("agent", "Run MLServer by itself, for an agent to attach to."),
        "gateway": Entry("gateway", "Run the one address for every model."),
    },
}
ENTRIES = {name: entry for section in SECTIONS.values() for name, entry in section.items()}
_KUBECTL_NAMES = {"describe": "explain"}


class _OnDemand(Mapping[str, "Command"]):
    def __getitem__(self, name: str) -> "Command":
        holder = typer.Typer(rich_markup_mode=None)
        holder.add_typer(importlib.import_module(f"roost.cli.{ENTRIES[name].module}").commands)
        command = typer.main.get_group(holder).commands[name]
        command.short_help = ENTRIES[name].summary
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(ENTRIES)

    def __len__(self) -> int:
        return len(ENTRIES)


class Catalogue(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        settings["commands"] = _OnDemand()
        super().__init__(**settings)

    def parse_args(self, ctx: "Context", args: list[str]) -> list[str]:
        spare_validation(self.get_params(ctx))
        return super().parse_args(ctx, args)

    def get_command(self, ctx: "Context", cmd_name: str) -> "Command | None":
        if command := super().get_command(ctx, _KUBECTL_NAMES.get(cmd_name, cmd_name)):
            for each in (command, *getattr(command, "commands", {}).values()):
                spare_validation(each.get_params(ctx))
        return command

    def list_commands(self, ctx: "Context") -> list[str]:
        return list(ENTRIES)

    def format_commands(self, ctx: "Context", formatter: "HelpFormatter") -> None:
        width = max(map(len, ENTRIES))
        for title, entries in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), entry.summary) for name, entry in entries.items()])
