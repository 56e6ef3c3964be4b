"""Sends a request to a model: through a gateway, or where there is none, to a replica that serves it."""

import json
import socket
from collections.abc import Mapping
from typing import Any

import httpx

from roost.connection import Connection
from roost.errors import AccessDenied, InferenceError, InvalidRequest, NotFound, TimedOut, Unavailable
from roost.feeds import Models, Servers
from roost_common import limits, transport
from roost_common.addresses import DEFAULT_GATEWAY, DEFAULT_SCHEDULER, HostPort
from roost_common.errors import RoostError
from roost_common.tokens import find_token

_CONNECT_SECONDS = 5
# A gateway cannot put the model's own name into a compressed reply, and Triton compresses any that it may.
_HEADERS = {"content-type": "application/json", "accept-encoding": "identity"}
_SERVING = ("Available", "Draining")
_STATUS_ERRORS: dict[int, type[RoostError]] = {401: AccessDenied, 404: NotFound, 503: Unavailable}


class Inference:
    def __init__(self, connection: Connection, gateway: str | None, key: str | None) -> None:
        self._connection = connection
        self._gateway = _url_of(gateway) if gateway else None
        self._key = dict(transport.bearer(key and find_token(key, None)))
        self._http = httpx.Client(trust_env=False, verify=connection.tls.client_context() if connection.tls else True)

    def close(self) -> None:
        self._http.close()

    def send(self, model: str, request: Mapping[str, Any], timeout: float) -> dict[str, Any]:
        if gateway := self._gateway or self._default_gateway():
            return self._post("the gateway", gateway, model, request, timeout, self._key)
        if model.endswith(".experiment"):
            raise InvalidRequest(f"only a gateway can route {model}: name one with --gateway or ROOST_GATEWAY")
        return self._send_to_replica(model, request, timeout)

    def _default_gateway(self) -> str | None:
        # Beside any other scheduler, the default gateway may belong to another cluster.
        if self._connection.addresses != [HostPort.parse(DEFAULT_SCHEDULER)]:
            return None
        gateway = HostPort.parse(DEFAULT_GATEWAY)
        try:
            socket.create_connection(gateway, _CONNECT_SECONDS).close()
        except OSError:
            return None
        return f"http://{gateway}"

    def _send_to_replica(self, name: str, request: Mapping[str, Any], timeout: float) -> dict[str, Any]:
        model = Models(self._connection).one(name)
        version = max(model.versions, key=lambda each: each.traffic_percent)
        ports = {copy.replica: copy.http_port for copy in version.copies if copy.state in _SERVING}
        if not (version.traffic_percent and ports):
            hint = "; a request wakes a model only through a gateway" if model.state == "ModelScaledDown" else ""
            raise Unavailable(f"{model.label} is not serving: it is {model.summary}{hint}")
        server = Servers(self._connection).one(version.server)
        problem = Unavailable(f"{model.label} is on server {server.name}, whose agents run no inference server")
        for replica in server.replicas:
            if port := ports.get(replica.index):
                peer, url = f"replica {server.name}/{replica.index}", f"http://{HostPort(replica.host, port)}"
                try:
                    return self._post(peer, url, f"{name}_{version.served_as}", request, timeout, {})
                except Unavailable as error:
                    problem = error
        raise problem

    def _post(
        self, peer: str, url: str, model: str, request: Mapping[str, Any], timeout: float, headers: Mapping[str, str]
    ) -> dict[str, Any]:
        address = url.removeprefix("http://")
        try:
            reply = self._http.post(
                f"{url}/v2/models/{model}/infer",
                content=json.dumps(request),
                headers={**_HEADERS, **headers},
                timeout=httpx.Timeout(timeout, connect=_CONNECT_SECONDS),
            )
        except (httpx.ReadTimeout, httpx.WriteTimeout):
            raise TimedOut(f"{peer} at {address} did not answer in {timeout:g} s") from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise Unavailable(f"cannot reach {peer} at {address}: {error}") from None
        try:
            body = reply.json()
        except ValueError:
            body = None
        if reply.is_success and isinstance(body, dict):
            return body
        detail = str(body["error"]) if isinstance(body, dict) and "error" in body else reply.text
        error_type = _STATUS_ERRORS.get(reply.status_code, InferenceError)
        raise error_type(f"{peer} at {address} answered {reply.status_code}: {detail[: limits.ERROR_LENGTH]}")


def _url_of(gateway: str) -> str:
    scheme = "https" if gateway.startswith("https://") else "http"
    return f"{scheme}://{HostPort.parse(gateway.removeprefix(f'{scheme}://'))}"
