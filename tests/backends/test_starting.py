"""An agent that cannot run its server says why, and what to do."""

import os
import subprocess

import pytest

from tests.support.processes import ROOST

pytestmark = pytest.mark.slow


@pytest.fixture
def refusal(tmp_path):
    """What `roost agent` says as it exits, when nothing is on PATH."""

    def run(*flags):
        command = [ROOST, "agent", "--server", "pool", "--no-gpus", "--work-dir", tmp_path / "work", *flags]
        environment = os.environ | {"PATH": str(tmp_path)}
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60, check=False)
        assert result.returncode == 1
        [line] = result.stderr.splitlines()
        return line

    return run


@pytest.mark.parametrize(
    ("backend", "advice"),
    [
        ("triton", "tritonserver is not on PATH: run the agent in NVIDIA's tritonserver image, or run examples/triton"),
        ("llamacpp", "llama-server is not on PATH: install llama.cpp, as with `conda install"),
    ],
)
def test_a_missing_program_comes_with_how_to_install_it(refusal, backend, advice):
    assert advice in refusal("--backend", backend)


def test_a_program_that_cannot_serve_is_refused(refusal, tmp_path):
    (program := tmp_path / "bin/program").parent.mkdir()
    program.write_text("#!/bin/sh\necho unknown option: --models-preset\nexit 2\n")
    assert "is not a program that can be run. To get llama-server" in refusal(
        "--backend=llamacpp", "--program", program
    )

    program.chmod(0o755)

    assert f"has no backends in {tmp_path / 'backends'}" in refusal("--backend=triton", "--program", program)
    assert "status 2 as it started: unknown option" in refusal("--backend=llamacpp", "--program", program)
    assert "--program is for a Triton or a llama.cpp" in refusal("--program", program)
