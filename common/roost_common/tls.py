"""The files that one end of a TLS connection uses."""

import ssl
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from roost_common.errors import RoostError


class Pems(NamedTuple):
    ca: bytes | None
    cert: bytes | None
    key: bytes | None


@dataclass(frozen=True, slots=True)
class Tls:
    """A trust root to judge the other end by, and this end's own certificate and key. All are PEM files.

    They are read for each new connection, so replacing them takes no restart. With none of them it is false.
    """

    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None

    def __post_init__(self) -> None:
        if bool(self.cert) != bool(self.key):
            raise RoostError("--tls-cert and --tls-key go together: give both, or neither")

    def __bool__(self) -> bool:
        return bool(self.ca or self.cert)

    def read(self) -> Pems:
        """Raises RoostError unless each file holds what it should."""
        pems = Pems(_read(self.ca, "trust root"), _read(self.cert, "certificate"), _read(self.key, "key"))
        self.client_context()
        return pems

    def stamps(self) -> list[tuple[int, int, int] | None]:
        """Changes when a file does, and costs far less than reading them."""
        return [_stamp(path) for path in (self.ca, self.cert, self.key) if path]

    def check_dates(self) -> None:
        """Raises RoostError unless this end's own certificate is valid now."""
        from cryptography import x509

        if pem := _read(self.cert, "certificate"):
            try:
                cert = x509.load_pem_x509_certificate(pem)
            except ValueError:
                raise RoostError(f"{self.cert} is not a PEM certificate") from None
            if (end := cert.not_valid_after_utc) < datetime.now(UTC):
                raise RoostError(f"the certificate {self.cert} expired on {end:%Y-%m-%d at %H:%M} UTC")
            if (start := cert.not_valid_before_utc) > datetime.now(UTC):
                raise RoostError(f"the certificate {self.cert} is not valid until {start:%Y-%m-%d at %H:%M} UTC")

    def client_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            if self.ca:
                context.load_verify_locations(self.ca)
        except OSError:
            raise RoostError(f"the trust root {self.ca} is not a PEM certificate") from None
        try:
            if self.cert:
                context.load_cert_chain(self.cert, self.key, password="")  # Or OpenSSL would prompt for one.
        except OSError as error:
            if isinstance(error, ssl.SSLError) and error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
                raise RoostError(f"the key {self.key} does not belong to the certificate {self.cert}") from None
            raise RoostError(f"{self.cert} and {self.key} are not a PEM certificate and its unencrypted key") from None
        return context


PLAINTEXT = Tls()


def for_client(ca: Path | None, cert: Path | None, key: Path | None) -> Tls:
    """What `--tls-ca`, `--tls-cert` and `--tls-key` mean to a caller of the scheduler, checked."""
    tls = Tls(*(path and path.absolute() for path in (ca, cert, key)))
    if cert and not ca:
        raise RoostError("--tls-cert needs --tls-ca, the trust root of the scheduler's certificate")
    tls.read()
    return tls


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def _read(path: Path | None, what: str) -> bytes | None:
    try:
        return path.read_bytes() if path else None
    except OSError as error:
        raise RoostError(f"cannot read the {what} {path}: {error.strerror}") from None
