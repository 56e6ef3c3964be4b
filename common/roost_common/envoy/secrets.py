"""TLS for listeners and clusters. Envoy reloads a certificate only if a file of its own names it."""

import json
from collections.abc import Iterable
from pathlib import Path

from roost_common.envoy.parts import Json, extension, typed
from roost_common.tls import Tls

_HTTP2, _HTTP1 = "h2", "http/1.1"


class Secrets:
    """Writes those files in `folder`. They hold paths, and no key."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def for_listener(self, name: str, tls: Tls, *, insist: bool, callers: Iterable[Json] = ()) -> Json:
        """A certificate must come from `tls.ca`, and match one of any `callers`. `insist` refuses those with none."""
        context = self._context(name, tls, callers) | {"alpn_protocols": [_HTTP2, _HTTP1]}
        return _socket("Downstream", common_tls_context=context, require_client_certificate=insist)

    def for_cluster(self, name: str, tls: Tls, servers: Iterable[Json] = ()) -> Json:
        """A server's certificate must come from `tls.ca`, and match one of any `servers`."""
        # A resumed session would outlast the certificate that began it.
        return _socket("Upstream", common_tls_context=self._context(name, tls, servers), max_session_keys=0)

    def _context(self, name: str, tls: Tls, names: Iterable[Json]) -> Json:
        context: Json = {}
        if tls.cert and tls.key:
            files = {"certificate_chain": {"filename": str(tls.cert)}, "private_key": {"filename": str(tls.key)}}
            context["tls_certificate_sds_secret_configs"] = [
                self._write(f"{name}-cert", tls_certificate=files | _watch(tls.cert, tls.key))
            ]
        if tls.ca:
            trust = {"trusted_ca": {"filename": str(tls.ca)}, "match_typed_subject_alt_names": list(names)}
            context["validation_context_sds_secret_config"] = self._write(
                f"{name}-ca", validation_context=trust | _watch(tls.ca)
            )
        return context

    def _write(self, name: str, **content: Json) -> Json:
        file = self._folder / f"roost-{name}.json"
        file.write_text(json.dumps({"resources": [typed("transport_sockets.tls.v3.Secret", name=name, **content)]}))
        return {"name": name, "sds_config": {"path_config_source": {"path": str(file)}}}


def unchecked() -> Json:
    """For an Envoy that calls itself, over a socket that only its owner can open."""
    return _socket("Upstream")


def host_name(host: str) -> list[Json]:
    """Matches a certificate that was made for this name or address."""
    return [{"san_type": kind, "matcher": {"exact": host}} for kind in ("DNS", "IP_ADDRESS")]


def _watch(*files: Path) -> Json:
    """Left to itself, Envoy sees only a file that is moved into place. It can watch one folder for writes too."""
    folder, *others = {file.parent for file in files}
    return {} if others else {"watched_directory": {"path": str(folder), "watch_modify": True}}


def _socket(side: str, **fields: object) -> Json:
    return extension("envoy.transport_sockets.tls", f"transport_sockets.tls.v3.{side}TlsContext", **fields)
