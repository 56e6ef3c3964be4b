"""The output of workers and servers, cut into lines."""

import codecs
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from roost.connection import Connection, Deadline
from roost.errors import NotFound
from roost_proto import control_pb2 as pb

# A line that has not ended by now is handed over in parts, so that it cannot fill the memory.
_LONGEST_LINE = 2**16
_AGENTS_RETURN_SECONDS = 0.25


@dataclass(frozen=True, slots=True)
class LogLine:
    source: str  # Such as `worker 0`.
    text: str
    is_problem: bool = False  # The text says why this source cannot be read.


class _Cutter:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
        self._rest = ""

    def cut(self, data: bytes, *, is_last: bool = False) -> list[str]:
        """A carriage return ends a line too: a progress bar may write nothing else for hours."""
        text = self._rest + self._decoder.decode(data, is_last)
        *lines, self._rest = text.split("\n")
        drawn, carriage_return, last = self._rest.removesuffix("\r").rpartition("\r")
        parts = [part for line in lines for part in list(filter(None, line.split("\r"))) or [""]]
        if carriage_return:
            parts += filter(None, drawn.split("\r"))
            self._rest = self._rest[len(drawn) + 1 :]
        if last and (is_last or len(last) >= _LONGEST_LINE):
            parts.append(last)
            self._rest = ""
        return parts


def followed(connection: Connection, subject: pb.Reference) -> Iterator[pb.LogChunk]:
    """After a restart or a takeover it goes on where it was, so nothing comes twice."""
    request = pb.LogsRequest(object=subject, follow=True)
    while True:
        try:
            for chunk in connection.follow(lambda stubs: stubs.control.Logs, request, Deadline(None), endless=False):
                # A worker's last words may come after its successor's first.
                if chunk.data and chunk.position.worker >= request.resume[chunk.source].worker:
                    request.resume[chunk.source].CopyFrom(chunk.position)
                yield chunk
            return
        except NotFound:
            if subject.kind != pb.SERVER:
                raise
        time.sleep(_AGENTS_RETURN_SECONDS)  # An undeclared server is unknown until one of its agents is back.


def lines_of(chunks: Iterable[pb.LogChunk]) -> Iterator[list[LogLine]]:
    """The lines that each chunk completes. A chunk may end within a line, or within a character."""
    cutters: dict[str, _Cutter] = defaultdict(_Cutter)
    for chunk in chunks:
        lines = [LogLine(chunk.source, text) for text in cutters[chunk.source].cut(chunk.data)]
        yield [*lines, LogLine(chunk.source, chunk.problem, is_problem=True)] if chunk.problem else lines
    for source, cutter in cutters.items():
        yield [LogLine(source, text) for text in cutter.cut(b"", is_last=True)]
