"""TLS on the scheduler's port: the certificate that it shows, and the roles in those that callers show."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

import grpc
import structlog

from roost_common.errors import RoostError
from roost_common.roles import URI_PREFIX, Grant
from roost_common.tls import Tls
from roost_scheduler.engine.callers import Caller

log = structlog.get_logger()


class ServerCertificate:
    """Looks at its files before each handshake. While new ones are unusable, or half written, it keeps the old."""

    def __init__(self, tls: Tls) -> None:
        self._tls = tls
        self._seen = tls.stamps()
        self.credentials = grpc.dynamic_ssl_server_credentials(
            self._load(),
            self._reload,  # type: ignore[arg-type]  # The stubs leave out None, which means no change.
            require_client_authentication=bool(tls.ca),
        )

    def _reload(self) -> grpc.ServerCertificateConfiguration | None:
        if (stamps := self._tls.stamps()) == self._seen:
            return None
        self._seen = stamps
        try:
            configuration = self._load()
        except RoostError as error:
            log.warning("keeping the certificate that was loaded before", reason=str(error))
            return None
        log.info("loaded a new certificate", path=str(self._tls.cert))
        return configuration

    def _load(self) -> grpc.ServerCertificateConfiguration:
        ca, cert, key = self._tls.read()
        self._tls.check_dates()
        return grpc.ssl_server_certificate_configuration([(key or b"", cert or b"")], ca)


def holder(peer: Mapping[str, Iterable[bytes]], certified: Mapping[str, Grant]) -> Caller | None:
    """Who showed a certificate that gRPC has verified, if one of its names has a role."""
    common, alternative = (
        [name.decode(errors="replace") for name in peer.get(key, ())]
        for key in ("x509_common_name", "x509_subject_alternative_name")
    )
    names = common + alternative
    grants = (*map(certified.get, names), *map(_carried, alternative))
    grant = next(filter(None, grants), None)
    return grant and Caller(f"certificate:{names[0][:200]}", grant)


def _carried(name: str) -> Grant | None:
    if name.startswith(URI_PREFIX):
        with suppress(RoostError):
            return Grant.parse(name.removeprefix(URI_PREFIX))
    return None
