"""Steady REST and gRPC requests to one model, with a record of each that fails."""

import asyncio
import struct
import time
from collections import Counter
from typing import NamedTuple

import grpc
import httpx

from tests.support.models import REQUEST, ROWS
from tests.support.waiting import PATIENCE, eventually

CALLERS_PER_PROTOCOL = 3
PAUSE_SECONDS = 0.005


class Failure(NamedTuple):
    sent_at: float
    protocol: str
    error: str


class Traffic:
    def __init__(self, address, name):
        self._address, self._name = address, name
        self.answered, self.failures = Counter(), []

    async def __aenter__(self):
        self._http = httpx.AsyncClient(base_url=f"http://{self._address}", timeout=PATIENCE, trust_env=False)
        self._channel = grpc.aio.insecure_channel(self._address, [("grpc.enable_http_proxy", 0)])
        self._stopping = False
        protocols = [("REST", self._rest), ("gRPC", self._grpc)] * CALLERS_PER_PROTOCOL
        self._callers = asyncio.gather(*(self._keep_calling(*each) for each in protocols))
        return self

    async def __aexit__(self, *_):
        self._stopping = True
        await self._callers
        await self._http.aclose()
        await self._channel.close()

    async def flows(self, requests=5):
        """Waits until each protocol has had that many more answers."""
        goals = {protocol: self.answered[protocol] + requests for protocol in ("REST", "gRPC")}
        await eventually(lambda: all(self.answered[each] >= goal for each, goal in goals.items()), "requests succeed")

    def __str__(self):
        answered = ", ".join(f"{count:,} {protocol}" for protocol, count in sorted(self.answered.items()))
        return f"{answered} requests answered, {len(self.failures)} failed"

    async def _keep_calling(self, protocol, call):
        while not self._stopping:
            sent_at = time.monotonic()
            if error := await call():
                self.failures.append(Failure(sent_at, protocol, error))
            else:
                self.answered[protocol] += 1
            await asyncio.sleep(PAUSE_SECONDS)

    async def _rest(self):
        try:
            answer = await self._http.post(f"/v2/models/{self._name}/infer", json=REQUEST)
        except httpx.TransportError as error:
            return repr(error)
        return None if answer.is_success else f"{answer.status_code} {answer.text[:200]}"

    async def _grpc(self):
        infer = self._channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        try:
            await infer(_infer_request(self._name), timeout=PATIENCE)
        except grpc.aio.AioRpcError as error:
            return f"{error.code().name} {error.details()[:200]}"
        return None


def _infer_request(name):
    """REQUEST as a ModelInferRequest, which Roost has no class for."""
    values = struct.pack("<12d", *(value for row in ROWS for value in row))
    tensor = _field(1, b"rows") + _field(2, b"FP64") + _field(3, bytes([3, 4])) + _field(5, _field(7, values))
    return _field(1, name.encode()) + _field(5, tensor)


def _field(number, content):
    """A length-delimited protobuf field of under 128 bytes."""
    return bytes([number << 3 | 2, len(content)]) + content
