"""Workers' output, cut into lines."""

import codecs
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from roost_proto import control_pb2 as pb

# A line that has not ended by now is handed over in parts, so that it cannot fill the memory.
_LONGEST_LINE = 2**16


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


def lines_of(chunks: Iterable[pb.LogChunk]) -> Iterator[list[LogLine]]:
    """The lines that each chunk completes. A chunk may end within a line, or within a character."""
    cutters: dict[str, _Cutter] = defaultdict(_Cutter)
    for chunk in chunks:
        lines = [LogLine(chunk.source, text) for text in cutters[chunk.source].cut(chunk.data)]
        yield [*lines, LogLine(chunk.source, chunk.problem, is_problem=True)] if chunk.problem else lines
    for source, cutter in cutters.items():
        yield [LogLine(source, text) for text in cutter.cut(b"", is_last=True)]
