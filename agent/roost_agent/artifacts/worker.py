"""The process that fetches. Its standard input is a socket to the agent.

A request is a line of JSON, `[ERRAND, FOLDER, ARGUMENT...]`. Empty lines in reply mean progress, and a line of JSON
ends the reply: null, or what went wrong.
"""

import errno
import json
import socket
import sys
import time
from pathlib import Path

from roost_agent.artifacts.destination import NO_SPACE
from roost_agent.artifacts.errands import ERRANDS
from roost_agent.artifacts.uris import redact
from roost_common import limits
from roost_common.errors import RoostError

_PROGRESS_SECONDS = 0.2


def _describe(error: Exception) -> str:
    if isinstance(error, RoostError):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{NO_SPACE} full"
    if isinstance(error, FileNotFoundError):
        return "it does not exist"
    return f"{type(error).__name__}: {error}"


def main() -> None:
    agent = socket.socket(fileno=sys.stdin.fileno())
    last_told = 0.0

    def progress() -> None:
        nonlocal last_told
        if (now := time.monotonic()) - last_told >= _PROGRESS_SECONDS:
            last_told = now
            agent.sendall(b"\n")

    for line in agent.makefile("rb"):
        errand, folder, *arguments = json.loads(line)
        problem = None
        try:
            ERRANDS[errand](Path(folder), progress, *arguments)
        except Exception as error:
            problem = redact(_describe(error), arguments[0])[: limits.ERROR_LENGTH]
        agent.sendall(json.dumps(problem).encode() + b"\n")


if __name__ == "__main__":
    main()
