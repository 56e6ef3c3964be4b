"""Calls to MLServer, over gRPC because only that carries the text of a load's error."""

import asyncio
import contextlib
import json
import re
from pathlib import Path

from google.protobuf import wrappers_pb2

from roost_agent.backends.inference_service import InferenceService, NotFoundError
from roost_agent.backends.interface import Connection, Endpoint, LoadError, ServerGoneError
from roost_agent.backends.mlserver import model_settings
from roost_agent.reconciler import CopyId, Diagnosis
from roost_common import limits
from roost_common.errors import RoostError

_MEASURED = ".measured"
_FAILURE = ".failure"
_REQUIREMENT = re.compile(r"[-\w.]{1,40}==[\w.+]{1,40}", re.ASCII)


class MLServerConnection(Connection):
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._service = InferenceService(endpoint)

    async def established(self) -> None:
        while True:
            # Liveness, because readiness is false while any model loads. The two ports open one after the other.
            with contextlib.suppress(ServerGoneError, RoostError, OSError):
                await self.ping()
                _, writer = await asyncio.open_connection(self._endpoint.host, self._endpoint.http_port)
                writer.close()
                return
            await asyncio.sleep(0.05)

    async def broken(self) -> None:
        await self._service.broken()

    async def ping(self) -> None:
        with contextlib.suppress(RoostError):  # Any answer is a sign of life.
            await self._service.call("ServerLive")

    async def is_loaded(self, copy: CopyId) -> bool:
        request = wrappers_pb2.StringValue(value=str(copy)).SerializeToString()
        try:
            answer = await self._service.call("ModelReady", request)
        except RoostError:
            return False
        return wrappers_pb2.BoolValue.FromString(answer).value

    async def load(self, copy: CopyId, folder: Path) -> None:
        (folder / _MEASURED).unlink(missing_ok=True)
        try:
            with model_settings.visible(folder):
                await self._service.load(copy)
        except NotFoundError as error:
            raise RoostError(f"{error}: the server must be started on the folder {folder.parent}") from None
        except RoostError as error:
            raise LoadError(f"MLServer could not load it: {error}", _diagnosis(folder)) from None

    async def measured(self, folder: Path) -> int:
        try:
            return max(0, min(sum(map(int, (folder / _MEASURED).read_text().split())), limits.MEMORY_BYTES))
        except (OSError, ValueError):
            return 0

    async def unload(self, copy: CopyId) -> None:
        with contextlib.suppress(NotFoundError):
            await self._service.unload(copy)

    async def close(self) -> None:
        await self._service.close()


def _diagnosis(folder: Path) -> Diagnosis:
    """As Roost's runtime noted it, from inside the server."""
    try:
        details, requirements = json.loads((folder / _FAILURE).read_bytes())
        return Diagnosis(str(details), tuple(filter(_REQUIREMENT.fullmatch, requirements[:1])))
    except (OSError, ValueError, TypeError):
        return Diagnosis()
