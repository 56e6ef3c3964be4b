"""A private authority, and the files of each certificate that it issues."""

from roost_common import authority
from roost_common.roles import Grant
from roost_common.tls import Tls

EXPIRED = -0.01  # Days.


class Authority:
    def __init__(self, folder, name="root"):
        self._folder, self._root, self.file = folder, authority.new_root(), folder / f"{name}.pem"
        self.file.write_bytes(self._root.cert)

    def issue(self, name, role=None, host="127.0.0.1", days=1):
        """Writes over the files of an earlier one with this name."""
        pair = authority.issue(self._root, name, hosts=[host], grant=role and Grant.parse(role), days=days)
        tls = Tls(self.file, *authority.paths(self._folder, name))
        tls.key.write_bytes(pair.key)
        tls.cert.write_bytes(pair.cert)
        return tls


def flags(tls):
    return ["--tls-ca", tls.ca, "--tls-cert", tls.cert, "--tls-key", tls.key]
