"""A worker that does as its test says: SIGUSR1 makes it succeed, and SIGUSR2 fail. It reports the level in `queue`."""

import contextlib
import fcntl
import json
import os
import signal
import sys
from pathlib import Path

import roost

EXIT_CODES = {signal.SIGUSR1: 0, signal.SIGUSR2: 3}


def is_rival(path, me):
    """Whether that worker is still alive, and either has this one's rank or belongs to another gang."""
    with path.open() as file:
        other = json.load(file)
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return False
    return other["rank"] == me["rank"] or other["port"] != me["port"]


def main(stage):
    signal.pthread_sigmask(signal.SIG_BLOCK, EXIT_CODES)
    me = {"pid": os.getpid(), "rank": int(os.environ["RANK"]), "port": os.environ["MASTER_PORT"]}
    me["rivals"] = [path.name for path in stage.glob("life-*") if is_rival(path, me)]
    print(f"attempt {os.environ['ROOST_ATTEMPT']} started")
    with (draft := stage / f"draft-{os.getpid()}").open("w") as life:
        fcntl.flock(life, fcntl.LOCK_EX)
        json.dump(me, life)
        life.flush()
        draft.replace(stage / f"life-{os.getpid()}")
        while not (cue := signal.sigtimedwait(EXIT_CODES, 0.1)):
            with contextlib.suppress(FileNotFoundError):
                roost.report_queue(float((stage / "queue").read_text()))
    print("done")
    return EXIT_CODES[cue.si_signo]


sys.exit(main(Path(sys.argv[1])))
