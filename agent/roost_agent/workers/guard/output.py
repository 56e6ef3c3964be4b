"""What a worker prints, in numbered segments. Only the last two are kept."""

import contextlib
from pathlib import Path

SEGMENT_BYTES = 8 * 2**20


class OutputWriter:
    """A full disk loses output, and no more."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._written = 0

    def write(self, data: bytes) -> None:
        with contextlib.suppress(OSError):
            while data:
                segment, used = divmod(self._written, SEGMENT_BYTES)
                if not used:
                    (self._folder / str(segment - 2)).unlink(missing_ok=True)
                with (self._folder / str(segment)).open("ab", buffering=0) as file:
                    size = file.write(data[: SEGMENT_BYTES - used])
                self._written += size
                data = data[size:]


def read_output(folder: Path, offset: int, most: int) -> tuple[bytes, int]:
    """The first bytes that are still kept from `offset` on, and the offset after them."""
    for segment in sorted(int(path.name) for path in folder.glob("[0-9]*")):
        begin = max(offset, segment * SEGMENT_BYTES)
        with contextlib.suppress(OSError), (folder / str(segment)).open("rb") as file:
            file.seek(begin - segment * SEGMENT_BYTES)
            if data := file.read(most):
                return data, begin + len(data)
    return b"", offset
