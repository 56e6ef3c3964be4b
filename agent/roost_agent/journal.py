"""The latest output of this replica's servers, and the latest history and output of each model. In memory only."""

import re
import threading
import time
from collections import OrderedDict
from collections.abc import Callable

from roost_agent.reconciler import CopyId
from roost_common import limits

SERVER_BYTES = 2**20
MODEL_BYTES = 64 * 2**10
ALL_MODELS_BYTES = 16 * 2**20

# How a server marks a line as a copy's.
_MARK = re.compile(rb"\[([-a-z0-9]{1,%d})_[0-9]+\] " % limits.NAME_LENGTH)


class _Tail:
    def __init__(self, limit: int) -> None:
        self.kept = bytearray()
        self._limit = limit
        self._dropped = 0

    def write(self, data: bytes) -> None:
        self.kept += data
        if (excess := len(self.kept) - self._limit) > 0:
            cut = self.kept.find(b"\n", excess - 1, -1) + 1 or excess
            del self.kept[:cut]
            self._dropped += cut

    def read(self, offset: int, most: int) -> tuple[bytes, int]:
        start = offset - self._dropped
        if not 0 <= start <= len(self.kept):  # An offset past the end is from an earlier agent.
            start = 0
        data = bytes(self.kept[start : start + most])
        return data, self._dropped + start + len(data)


class Journal:
    """The threads that read servers' output write to it too."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._server = _Tail(SERVER_BYTES)
        self._models: OrderedDict[str, _Tail] = OrderedDict()  # The longest silent first.
        self._models_bytes = 0

    def note(self, copy: CopyId | None, text: str) -> None:
        """A word from the agent, about a copy or about the server."""
        stamped = f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())} {text}"
        mark = f"[{copy}] " if copy else ""
        data = "".join(f"{mark}{line}\n" for line in stamped.splitlines()).encode(errors="replace")
        with self._lock:
            if copy:
                self._write_model(copy.name, data)
            else:
                self._server.write(data)

    def listener(self) -> Callable[[bytes], None]:
        """Takes the output of one server process, in pieces of any size."""
        unfinished = b""

        def listen(chunk: bytes) -> None:
            nonlocal unfinished
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            unfinished = unfinished[:MODEL_BYTES]
            with self._lock:
                self._server.write(chunk)
                for line in lines:
                    if mark := _MARK.match(line):
                        self._write_model(mark[1].decode(), line + b"\n")

        return listen

    def read(self, model: str, offset: int, most: int) -> tuple[bytes, int]:
        """The first bytes still kept from `offset` on, and the offset after them. With no `model`, the server's."""
        with self._lock:
            tail = self._models.get(model) if model else self._server
            return tail.read(offset, most) if tail else (b"", 0)

    def _write_model(self, name: str, data: bytes) -> None:
        tail = self._models.setdefault(name, _Tail(MODEL_BYTES))
        self._models.move_to_end(name)
        self._models_bytes -= len(tail.kept)
        tail.write(data)
        self._models_bytes += len(tail.kept)
        while self._models_bytes > ALL_MODELS_BYTES:
            self._models_bytes -= len(self._models.popitem(last=False)[1].kept)
