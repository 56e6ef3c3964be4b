"""`roost up` and a terminal beside it, as a user has them."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import roost
from tests.support.agents import START_PATIENCE, gone
from tests.support.processes import ROOST, RoostProcess
from tests.support.waiting import until

REPOSITORY = Path(__file__).parents[2]
ANY_PORTS = ("--listen", "127.0.0.1:0", "--gateway", "127.0.0.1:0", "--web", "127.0.0.1:0")


class Up(RoostProcess):
    """`start` returns at the welcome. All that is known of the cluster is what the welcome says."""

    def __init__(self, folder, *flags, env=None):
        self.state_dir = folder / "state"
        super().__init__("up", "--state-dir", self.state_dir, *ANY_PORTS, *flags, log=folder / "up.log", env=env)

    def start(self):
        self.log.write_text("")
        super().start()
        try:
            until(
                lambda: self.process.poll() is not None or "roost infer" in self.output, "the welcome", START_PATIENCE
            )
            assert self.process.poll() is None, self.output
        except BaseException:
            self.kill()
            raise

    @property
    def exports(self):
        return dict(shlex.split(line)[0].split("=", 1) for line in re.findall(r"export (.*)", self.output))

    def client(self):
        exports = self.exports
        return roost.Client(
            exports["ROOST_SCHEDULER"], state_dir=exports["ROOST_STATE_DIR"], gateway=exports["ROOST_GATEWAY"]
        )

    def member(self, *words):
        """The running child with those words in its command."""
        (found,) = (child for child in self.children() if not gone(child) and set(words) <= set(child.cmdline()))
        return found


def end(up, number):
    """Sends a signal, and gives the exit status once the process and all that it started are gone."""
    children = up.children()
    up.process.send_signal(number)
    status = up.process.wait(30)
    until(lambda: all(map(gone, children)), "every process ends")
    return status


class Terminal:
    """A shell in `folder`, with `roost` on its path."""

    def __init__(self, folder, env):
        self.folder = folder
        self.env = os.environ | env | {"PATH": f"{Path(ROOST).parent}{os.pathsep}{os.environ['PATH']}"}

    def attempt(self, script):
        command = ["sh", "-ec", script]
        return subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=90)

    def run(self, script):
        result = self.attempt(script)
        assert result.returncode == 0, f"{script}\n{result.stdout}{result.stderr}"
        return result.stdout


def shell_blocks(page, heading):
    """The `sh` blocks under one heading of a Markdown page in the repository."""
    section = (REPOSITORY / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
