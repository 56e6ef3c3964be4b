"""A private certificate authority, kept in one folder with what it has issued."""

import ipaddress
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from roost_common.errors import RoostError
from roost_common.roles import URI_PREFIX, Grant

ROOT_NAME = "ca"
_ROOT_DAYS = 3653
_CLOCK_SKEW = timedelta(hours=1)
_COMMON_NAME_LENGTH = 64
_HOST_NAME = re.compile(r"(\*\.)?[-\w]+(\.[-\w]+)*", re.ASCII)
_PEM = serialization.Encoding.PEM
_SIGNS_ONLY = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=True,
    encipher_only=False,
    decipher_only=False,
)


class Pair(NamedTuple):
    """A certificate and its key, in PEM."""

    cert: bytes
    key: bytes


def paths(folder: Path, name: str) -> tuple[Path, Path]:
    return folder / f"{name}.pem", folder / f"{name}.key"


def new_root() -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = _subject(f"Roost authority {x509.random_serial_number() % 2**32:08x}")
    draft = _draft(subject, key, _ROOT_DAYS).issuer_name(subject).add_extension(_SIGNS_ONLY, critical=True)
    return _signed(draft.add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True), key, key)


def load_root(folder: Path) -> Pair:
    try:
        return Pair(*(path.read_bytes() for path in paths(folder, ROOT_NAME)))
    except OSError as error:
        raise RoostError(
            f"cannot read the authority's {error.filename}: {error.strerror}; name its folder with --dir"
        ) from None


def terms_of(certificate: Path) -> tuple[list[str], Grant | None]:
    """The hosts and the role that it was issued for."""
    try:
        extensions = x509.load_pem_x509_certificate(certificate.read_bytes()).extensions
        names = [str(name.value) for name in extensions.get_extension_for_class(x509.SubjectAlternativeName).value]
    except (OSError, ValueError, x509.ExtensionNotFound):
        return [], None
    grants = (Grant.parse(name.removeprefix(URI_PREFIX)) for name in names if name.startswith(URI_PREFIX))
    return [name for name in names if not name.startswith(URI_PREFIX)], next(grants, None)


def issue(root: Pair, name: str, *, hosts: Sequence[str] = (), grant: Grant | None = None, days: float = 365) -> Pair:
    """It is good for both ends of a connection, since agents and gateways call and are called."""
    issuer, issuer_key = _opened(root)
    key = ec.generate_private_key(ec.SECP256R1())
    uses = [ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]
    draft = (
        _draft(_subject(name), key, days)
        .issuer_name(issuer.subject)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()), critical=False)
    )
    if names := [*map(_host, hosts), *([x509.UniformResourceIdentifier(f"{URI_PREFIX}{grant}")] if grant else [])]:
        draft = draft.add_extension(x509.SubjectAlternativeName(names), critical=False)
    return _signed(draft, key, issuer_key)


def _opened(root: Pair) -> tuple[x509.Certificate, ec.EllipticCurvePrivateKey]:
    problem = RoostError("the authority's certificate and key are not a pair that Roost made")
    try:
        cert, key = x509.load_pem_x509_certificate(root.cert), serialization.load_pem_private_key(root.key, None)
    except (ValueError, TypeError):
        raise problem from None
    if not isinstance(key, ec.EllipticCurvePrivateKey) or key.public_key() != cert.public_key():
        raise problem
    return cert, key


def _draft(subject: x509.Name, key: ec.EllipticCurvePrivateKey, days: float) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + timedelta(days))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _signed(draft: x509.CertificateBuilder, key: ec.EllipticCurvePrivateKey, by: ec.EllipticCurvePrivateKey) -> Pair:
    secret = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return Pair(draft.sign(by, hashes.SHA256()).public_bytes(_PEM), secret)


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name[:_COMMON_NAME_LENGTH])])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if not _HOST_NAME.fullmatch(host):
            raise RoostError(f"{host!r} must be a host name or an address, with no port") from None
        return x509.DNSName(host)
