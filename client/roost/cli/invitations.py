"""The one shell command that makes a machine a replica of a server."""

import secrets
import shlex
from collections.abc import Sequence
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from roost_common import authority
from roost_common.addresses import HostPort

_SERVER_NAME_LENGTH = 50  # So that the whole name fits in a certificate.


class Invitation:
    """The command ends with `roost agent`, so that more of its flags can be added."""

    def __init__(self, server: str, replica: int, schedulers: Sequence[HostPort]) -> None:
        self.name = f"{server[:_SERVER_NAME_LENGTH]}-{replica}-{secrets.token_hex(3)}"
        self._flags = ["--server", server, "--replica", str(replica), "--scheduler", ",".join(map(str, schedulers))]
        self._writes: list[str] = []

    def trust(self, root: Path) -> None:
        """Takes only the certificates, in case their file holds a key too."""
        certificates = x509.load_pem_x509_certificates(root.read_bytes())
        self._carry("--tls-ca", "ca.pem", b"".join(each.public_bytes(Encoding.PEM) for each in certificates))

    def certify(self, folder: Path) -> None:
        """For mutual TLS. The certificate has no role, so revoking the token is enough to shut the machine out."""
        pair = authority.issue(authority.load_root(folder), self.name)
        self._carry("--tls-cert", "cert.pem", pair.cert)
        self._carry("--tls-key", "key.pem", pair.key)

    def command(self, token: str) -> str:
        start = f"ROOST_TOKEN={shlex.quote(token)} roost agent {shlex.join(self._flags)}"
        return f"(umask 077 && {' && '.join(self._writes)}) && {start}" if self._writes else start

    def _carry(self, flag: str, ending: str, pem: bytes) -> None:
        file = f"{self.name}-{ending}"
        self._writes.append(f"printf '%s\\n' {shlex.join(pem.decode().splitlines())} > {file}")
        self._flags += [flag, file]
