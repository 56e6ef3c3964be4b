import os
import subprocess

import pytest

from roost_agent.backends.mlserver.environment import mlserver_python
from tests.support.processes import ROOST


@pytest.mark.slow
def test_agents_that_start_together_share_one_install(tmp_path):
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "UV_CACHE_DIR": str(mlserver_python().parents[3] / "uv")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    installs = [subprocess.Popen([ROOST, "mlserver", "--install"], env=env, **pipes) for _ in range(3)]
    pythons, logs = zip(*(install.communicate() for install in installs), strict=True)
    [python] = {line.strip() for line in pythons}
    assert "".join(logs).count("installing MLServer") == 1
    subprocess.run([python, "-c", "import mlserver_xgboost"], check=True, cwd=tmp_path)
