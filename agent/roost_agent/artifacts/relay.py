"""Downloads through the scheduler: uploads, and content that another agent has."""

import asyncio
from pathlib import Path

import grpc

from roost_agent.artifacts.fetcher import STALL_SECONDS
from roost_agent.settings import Settings
from roost_agent.tasks import Progress, Turnstile
from roost_common import tokens, transport
from roost_common.addresses import HostPort
from roost_common.errors import RoostError
from roost_proto import artifacts_pb2, artifacts_pb2_grpc

_AT_ONCE = 8


class NowhereError(RoostError):
    """The scheduler is sure that there is no such thing."""


def _open_channel(settings: Settings, address: HostPort) -> grpc.aio.Channel:
    return transport.aio_channel(address, settings.tls)


class Relay:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._turns = Turnstile(_AT_ONCE)

    async def download(self, request: artifacts_pb2.DownloadRequest, path: Path, progress: Progress) -> None:
        problems = []
        async with self._turns.turn(progress):
            for address in self._settings.schedulers:
                try:
                    return await self._download_from(address, request, path, progress)
                except TimeoutError:
                    problems.append(f"nothing arrived from {address} for {STALL_SECONDS} s")
                except grpc.aio.AioRpcError as error:
                    if error.code() is grpc.StatusCode.NOT_FOUND:
                        raise NowhereError(error.details()) from None
                    problems.append(f"{address} answered {error.code().name}: {error.details()}")
        raise RoostError("; ".join(problems))

    async def _download_from(
        self, address: HostPort, request: artifacts_pb2.DownloadRequest, path: Path, progress: Progress
    ) -> None:
        token = tokens.find_token(self._settings.token, self._settings.state_dir)
        async with _open_channel(self._settings, address) as channel, asyncio.timeout(STALL_SECONDS) as stall:
            call = artifacts_pb2_grpc.ArtifactsStub(channel).Download(request, metadata=transport.bearer(token))
            with path.open("wb") as file:
                async for chunk in call:
                    file.write(chunk.data)
                    stall.reschedule(asyncio.get_running_loop().time() + STALL_SECONDS)
                    progress()
                    self._turns.advance()
