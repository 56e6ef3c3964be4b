"""The CLI on a terminal: colour, the screen's edge, completion, and text that must stay text."""

import contextlib
import json
import os
import pty
import re
import socket
import subprocess
import termios
from pathlib import Path

import pytest
import typer
import yaml
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from roost.cli import yaml_text
from tests.support.processes import ROOST
from tests.support.waiting import until

HOSTILE = "[red]\x1b[2J\x9b\u202e\x07"


def on_a_terminal(cluster, *arguments, **settings):
    """What the command sends to a terminal of 24 by 80."""
    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (24, 80))
    env = os.environ | cluster.scheduler.client_env | {"TERM": "xterm", "NO_COLOR": "", "COLUMNS": ""} | settings
    shown = b""
    with subprocess.Popen([ROOST, *arguments], env=env, stdout=device, stderr=device) as process:
        os.close(device)
        with contextlib.suppress(OSError):  # How a terminal says that its last writer has gone.
            while data := os.read(screen, 2**16):
                shown += data
    os.close(screen)
    assert process.returncode == 0, shown
    return shown.decode().replace("\r\n", "\n")


def labelled(manifest, **labels):
    return manifest | {"metadata": manifest["metadata"] | {"labels": labels}}


@pytest.mark.slow
def test_only_a_terminal_gets_colour_and_columns_stay_aligned(cluster):
    models = (
        labelled(cluster.model(name, memory="9Gi"), team=team) for name, team in [("a", "日本語チーム"), ("b", "x")]
    )
    cluster.client.apply(*models)
    arguments = "get", "models", "-o", "wide"
    shown, piped = on_a_terminal(cluster, *arguments), cluster.ok(*arguments)
    assert typer.style("ScheduleFailed", fg="yellow") in shown
    assert re.sub(r"\x1b\[\d+m", "", shown) == piped == on_a_terminal(cluster, *arguments, NO_COLOR="1")
    assert len({cell_len(re.split("REASON|pool: ", line)[0]) for line in piped.splitlines()}) == 1


@pytest.mark.slow
def test_status_fits_one_screen_whatever_is_wrong(cluster):
    servers = [f"{'long-' * 10}{index}" for index in range(9)]
    cluster.client.apply(
        *(cluster.manifest("Server", name, replicas=1) for name in servers),
        *(cluster.model(f"m-{index}", server="pool", requirements=[f"{'rare' * 15}{index}"]) for index in range(9)),
    )
    try:
        lines = on_a_terminal(cluster, "status", NO_COLOR="1").splitlines()
    finally:
        cluster.client.delete("server", *servers)
    assert len(lines) < 24
    assert max(map(len, lines)) == 80
    assert lines[0] == "model/m-0 is ScheduleFailed"
    assert "and 14 more: see `roost get models`, `roost get servers`" in lines


@pytest.mark.slow
def test_markup_and_escapes_from_the_cluster_stay_text(cluster):
    client = cluster.client
    client.apply(labelled(cluster.job("odd", f"echo '{HOSTILE}'; exit 1", restartPolicy="Never"), note="[red]"))
    client.apply(cluster.job("lost", "", command=[HOSTILE], restartPolicy="Never"))
    until(lambda: all(job.has_finished for job in client.jobs()), "both fail")
    for command in ("get jobs -o wide", "get jobs -o json", "get jobs -o yaml", "logs job odd", "explain job lost"):
        shown = on_a_terminal(cluster, *command.split(), NO_COLOR="1")
        assert "[red]" in shown, command
        assert shown.replace("\n", "").isprintable(), command


def offers(cluster, line, **settings):
    """What Bash is given when Tab is pressed at the end of `line`."""
    script = """
        eval "$(_ROOST_COMPLETE=source_bash roost)"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _roost_completion roost && echo "${COMPREPLY[@]}"
    """
    env = os.environ | cluster.scheduler.client_env | {"PATH": f"{Path(ROOST).parent}:{os.environ['PATH']}"} | settings
    result = subprocess.run(["bash", "-c", script, "-", *line.split(" ")], env=env, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split()


@pytest.mark.slow
def test_a_shell_completes_commands_kinds_and_names(cluster):
    cluster.client.apply(cluster.model("iris"), cluster.model("rent"))
    assert offers(cluster, "roost su") == ["suspend"]
    assert offers(cluster, "roost logs ") == ["model", "server", "job"]
    assert offers(cluster, "roost get models ") == ["iris", "rent"]
    assert offers(cluster, "roost drain ") == ["pool", "pool/0", "pool/1"]
    line = f"roost scale --scheduler {cluster.scheduler.address} r"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        elsewhere = f"127.0.0.1:{silent.getsockname()[1]}"
        assert offers(cluster, line, ROOST_SCHEDULER=elsewhere) == ["rent"]
        assert offers(cluster, "roost scale r", ROOST_SCHEDULER=elsewhere) == []


TEXT = st.text() | st.sampled_from(["no", "1.10", "010", "~", "2027-01-01", "<<", "a: b", "", HOSTILE])
SCALARS = TEXT | st.none() | st.booleans() | st.integers() | st.floats(min_value=1e-30, allow_infinity=False)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=10)


@pytest.mark.slow
@given(st.dictionaries(TEXT, VALUES, max_size=3))
def test_yaml_is_written_as_pyyaml_writes_it(value):
    value = json.loads(json.dumps(value))  # With no part used twice, for which PyYAML would write an alias.
    expected = yaml.dump(value, Dumper=yaml.CSafeDumper, sort_keys=False, width=-1)
    assert yaml_text.dump(value, separated=False) == expected
