"""Certificates as any authority might make them, expired ones included."""

import ipaddress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from roost_common.tls import Tls

PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, folder, name="root"):
        self.folder, self.file = folder, folder / f"{name}.pem"
        self._key, self._name = ec.generate_private_key(ec.SECP256R1()), subject(name)
        self.file.write_bytes(self._sign(self._name, self._key, x509.BasicConstraints(ca=True, path_length=0), 1))

    def issue(self, name, role=None, host="127.0.0.1", days=1):
        """Writes over the files of an earlier one with this name."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(host))])
        tls = Tls(self.file, self.folder / f"{name}.pem", self.folder / f"{name}.key")
        tls.key.write_bytes(key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        tls.cert.write_bytes(self._sign(subject(name), key, names, days))
        return tls

    def _sign(self, name, key, extension, days):
        now = datetime.now(UTC)
        draft = x509.CertificateBuilder(
            self._name, name, key.public_key(), x509.random_serial_number(), now - timedelta(9), now + timedelta(days)
        )
        return draft.add_extension(extension, critical=False).sign(self._key, hashes.SHA256()).public_bytes(PEM)


def subject(name):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])


def flags(tls):
    return ["--tls-ca", tls.ca, "--tls-cert", tls.cert, "--tls-key", tls.key]
