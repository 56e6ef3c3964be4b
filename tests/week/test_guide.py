"""Runs the guide. A line that starts with `#>` is part of what the command before it prints."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import ROOST

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_guides_commands_do_what_it_says(team, tmp_path):
    shutil.copytree(ROOT / "examples/week", tmp_path / "week")
    env = team.env | {"PATH": f"{Path(ROOST).parent}:{os.environ['PATH']}"}
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/guide.md").read_text(), re.DOTALL)
    steps = re.findall(r"^([^#\n].*)\n((?:#> .*\n)*)", "".join(blocks), re.MULTILINE)
    assert len(steps) > 10
    for command, promised in steps:
        result = subprocess.run(["bash", "-c", command], cwd=tmp_path / "week", env=env, capture_output=True, text=True)
        said = result.stdout + result.stderr
        assert result.returncode == command.endswith("# Exits with 1."), f"{command}\n{said}"
        for line in promised.splitlines():
            assert line.removeprefix("#> ") in said, command
