"""Answers the scheduler's requests for what workers have printed."""

import asyncio
from collections.abc import Callable

from roost_agent.workers.guard.output import read_output
from roost_agent.workers.worker import Worker
from roost_proto import link_pb2

_CHUNK_BYTES = 256 * 2**10
_LOOK_AGAIN_SECONDS = 0.1


class LogReader:
    def __init__(self, find: Callable[[int], Worker | None], send: Callable[[link_pb2.LogData], None]) -> None:
        self._find, self._send = find, send
        self._held: dict[int, asyncio.TimerHandle] = {}

    def answer(self, request: link_pb2.LogRequest) -> None:
        self.cancel(request.request)
        worker = self._find(request.worker)
        data, offset = read_output(worker.folder.logs, request.offset, _CHUNK_BYTES) if worker else (b"", 0)
        more_may_come = request.follow and worker is not None and worker.ending is None
        if data or not more_may_come:
            is_last = not more_may_come and not (worker and read_output(worker.folder.logs, offset, 1)[0])
            self._send(link_pb2.LogData(request=request.request, data=data, next_offset=offset, end=is_last))
        else:
            later = asyncio.get_running_loop().call_later(_LOOK_AGAIN_SECONDS, self.answer, request)
            self._held[request.request] = later

    def cancel(self, request: int) -> None:
        if held := self._held.pop(request, None):
            held.cancel()

    def cancel_all(self) -> None:
        for request in list(self._held):
            self.cancel(request)
