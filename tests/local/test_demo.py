"""`roost demo`, from the checkout and from an installation that has never seen it."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from uv import find_uv_bin

from roost.local import demo
from tests.local.rig import REPOSITORY
from tests.support.processes import ROOST
from tests.support.waiting import until


def assert_the_demo_passes(program, cwd):
    # Not under pytest's folder: Envoy's sockets go here, and a socket's path must be short.
    with tempfile.TemporaryDirectory() as scratch:
        env = os.environ | {"TMPDIR": scratch, "ROOST_TOKEN": "of-another-cluster"}
        result = subprocess.run([program, "demo"], cwd=cwd, env=env, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, ""), result.stdout
        assert list(Path(scratch).iterdir()) == []
        assert list(processes_that_name(scratch)) == []
    assert result.stdout.count("The prediction is 0: setosa.") == 2
    assert re.search(r"Kill mlserver/(\d).*available on mlserver/(?!\1)\d", result.stdout, re.DOTALL)
    assert "2 of 2 replicas lack memory" in result.stdout


def processes_that_name(folder):
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if any(folder in word for word in process.cmdline()):
                yield process


@pytest.mark.slow
def test_the_demo_fails_over_and_leaves_nothing(tmp_path):
    assert_the_demo_passes(ROOST, tmp_path)


def test_a_process_counts_as_left_behind_until_its_last_thread_ends():
    code = "import ctypes, os, threading; threading.Thread(target=os.read, args=[0, 1]).start(); "
    code += "ctypes.CDLL(None).pthread_exit(None)"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as child:
        process = psutil.Process(child.pid)
        until(lambda: process.status() == psutil.STATUS_ZOMBIE, "its first thread ends")
        assert demo._is_alive(process)
        child.kill()
        until(lambda: not demo._is_alive(process), "the other ends")


def uv(*arguments):
    subprocess.run([find_uv_bin(), "--quiet", *arguments], check=True)


def built_wheel(folder):
    uv("build", "--wheel", "--out-dir", folder, REPOSITORY)
    (wheel,) = folder.glob("*.whl")
    return wheel.as_uri()


def git_url(_):
    return f"git+{REPOSITORY.as_uri()}"


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_the_demo_passes_when_installed_outside_the_checkout(source, tmp_path):
    venv = tmp_path / "venv"
    uv("venv", "--no-project", "--python", sys.executable, venv)
    uv("pip", "install", "--python", venv, f"roost[local] @ {source(tmp_path / 'dist')}")
    assert_the_demo_passes(venv / "bin/roost", tmp_path)
    shutil.rmtree(venv)
