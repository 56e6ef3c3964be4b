"""How the demo looks: numbered steps, and commands that really run."""

import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from roost.local.members import ROOST
from roost_common.errors import RoostError
from roost_common.processes import ProcessGroup, describe_exit


class Stage:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._console = Console()
        self._steps = 0

    def step(self, title: str) -> None:
        self._steps += 1
        self._console.print()
        self._console.print(Text(f"{self._steps}. {title}", "bold"))

    def say(self, text: str, style: str = "") -> None:
        for line in text.splitlines():
            self._console.print(Text(f"   {line}".rstrip(), style), soft_wrap=True)

    def prompt(self, command: str) -> None:
        self.say(f"$ {command}", "cyan")

    def conclude(self, text: str) -> None:
        self.say(text, "green")

    def roost(self, command: str, env: Mapping[str, str]) -> str:
        return self.run(f"roost {command}", [*ROOST, *shlex.split(command)], env)

    def run(self, shown: str, command: Sequence[str | Path], env: Mapping[str, str]) -> str:
        """Shows a command, and gives what it printed."""
        self.prompt(shown)
        with ProcessGroup(
            command, env=env, cwd=self._folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as child:
            assert child.process.stdout
            with child.process.stdout as pipe:
                output = pipe.read().decode(errors="replace")
            if status := child.wait():
                self.say(output, "red")
                raise RoostError(f"`{shown}` {describe_exit(status)}")
        return output
