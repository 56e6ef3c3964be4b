"""A command starts quickly because of what it leaves out. benchmarks/startup.py has the times."""

import os
import subprocess
import sys

import pytest

from roost.cli.catalogue import ENTRIES

LISTING = """
import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
"""


def modules_after(code, *arguments, env):
    command = [sys.executable, "-c", LISTING + code, *arguments]
    result = subprocess.run(command, env=os.environ | env, text=True, capture_output=True, check=True)
    return {name for name in result.stderr.split() if name.partition(".")[0] not in sys.stdlib_module_names}


@pytest.mark.parametrize(
    ("arguments", "floor", "packages", "commands"),
    [
        (["--help"], "typer", set(), set()),
        (["get", "models", "-o", "wide"], "typer, grpc", {"google", "platformdirs", "roost_proto"}, {"views"}),
    ],
)
def test_a_command_imports_only_what_it_needs(running_cluster, arguments, floor, packages, commands):
    env = running_cluster.scheduler.client_env
    loaded = modules_after("from roost.cli.main import main; main()", *arguments, env=env)
    beneath = {name.partition(".")[0] for name in modules_after(f"import {floor}", env=env)}
    assert {name.partition(".")[0] for name in loaded} - beneath == {"roost", "roost_common", *packages}
    assert {each.module for each in ENTRIES.values() if f"roost.cli.{each.module}" in loaded} == commands
    assert "roost.manifests" not in loaded


@pytest.mark.slow
def test_an_agents_numbers_are_checked_without_pydantic():
    run = "import roost_agent.run; roost_agent.run.run = print\nfrom roost.cli.main import main; main()"
    flags = ["agent", "--server", "pool", "--no-gpus", "--cpus", "0.5", "--replica"]
    assert "pydantic" not in modules_after(run, *flags, "3", env={})
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        modules_after(run, *flags, "-1", env={})
    assert "--replica" in refusal.value.stderr
