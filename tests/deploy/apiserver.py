"""A real kube-apiserver and its etcd, on loopback. With no controller and no kubelet, nothing that it stores runs."""

import contextlib
import json
import secrets
import subprocess

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from roost_common.processes import ProcessGroup
from tests.support.processes import free_port, listens
from tests.support.waiting import until


class Kubectl:
    def __init__(self, folder, port, token):
        cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "apiserver.crt")}
        configuration = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (folder / "kubeconfig").write_text(json.dumps(configuration))
        self.env = {"KUBECONFIG": str(folder / "kubeconfig"), "KUBECACHEDIR": str(folder / "cache")}
        self._command = ["kubectl", "--kubeconfig", self.env["KUBECONFIG"], "--cache-dir", self.env["KUBECACHEDIR"]]

    def attempt(self, *words, given=None):
        return subprocess.run([*self._command, *words], input=given, capture_output=True, text=True, timeout=90)

    def run(self, *words, given=None):
        result = self.attempt("--warnings-as-errors", *words, given=given)
        assert result.returncode == 0, result.stderr
        return result.stdout


@contextlib.contextmanager
def apiserver(folder):
    port, token = free_port(), secrets.token_hex()
    with _etcd(folder) as etcd:
        key = ec.generate_private_key(ec.SECP256R1())
        (folder / "key").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()))
        (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        flags = {
            "etcd-servers": etcd,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",  # Any other refuses a loopback address.
            "secure-port": port,
            "cert-dir": folder,
            "token-auth-file": folder / "tokens",
            "authorization-mode": "RBAC",
            "service-account-issuer": "test",
            "service-account-key-file": folder / "key",
            "service-account-signing-key-file": folder / "key",
            "service-cluster-ip-range": "10.0.0.0/24",
        }
        with _running("kube-apiserver", flags, folder, port):
            kubectl = Kubectl(folder, port, token)
            until(lambda: kubectl.attempt("get", "--raw", "/readyz").returncode == 0, "the API server is ready", 90)
            yield kubectl


@contextlib.contextmanager
def _etcd(folder):
    port = free_port()
    clients, peers = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}"
    flags = {"data-dir": folder / "etcd", "listen-client-urls": clients, "advertise-client-urls": clients}
    flags |= {"listen-peer-urls": peers, "initial-advertise-peer-urls": peers, "initial-cluster": f"default={peers}"}
    with _running("etcd", flags, folder, port):
        yield clients


@contextlib.contextmanager
def _running(program, flags, folder, port):
    command, log = [program, *(f"--{name}={value}" for name, value in flags.items())], folder / f"{program}.log"
    with log.open("w") as output, ProcessGroup(command, stdout=output, stderr=output) as process:
        until(lambda: not process.running or listens(port), f"{program} listens", 90)
        assert process.running, log.read_text()
        yield
        process.kill()
