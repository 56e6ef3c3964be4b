import subprocess

from roost_common import authority
from roost_common.roles import Grant, Role
from tests.support.processes import ROOST


def test_a_renewal_keeps_the_hosts_and_the_role(tmp_path):
    command = [ROOST, "certificate", "gateway", "--dir", tmp_path]
    subprocess.run([*command, "--host", "models.internal", "--host", "127.0.0.1", "--role", "gateway"], check=True)
    before = (tmp_path / "gateway.pem").read_bytes()
    subprocess.run(command, check=True)
    assert (tmp_path / "gateway.pem").read_bytes() != before
    assert authority.terms_of(tmp_path / "gateway.pem") == (["models.internal", "127.0.0.1"], Grant(Role.GATEWAY))
