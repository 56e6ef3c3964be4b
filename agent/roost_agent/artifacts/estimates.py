"""A cautious guess, from its files, at the memory that a model will take."""

import bz2
import functools
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

_FACTOR = 2  # While a model loads, it may exist both as it was read and as it is built.
_OVERHEAD_BYTES = 64 * 2**10
_SAMPLE_BYTES = 128 * 2**20  # Of a stream's output. The rest is taken to be packed as tightly.
_INPUT_BYTES = 2**14
_OUTPUT_BYTES = 2**20
_ASSUMED_RATIO = 5

# By their first bytes, because joblib compresses without changing a file's name.
_STREAMS: dict[bytes, Callable[[], Any]] = {
    b"\x78": zlib.decompressobj,
    b"\x1f\x8b": functools.partial(zlib.decompressobj, 16 + zlib.MAX_WBITS),
    b"BZh": bz2.BZ2Decompressor,
    b"\xfd7zXZ": lzma.LZMADecompressor,
    b"\x5d\x00": lzma.LZMADecompressor,
}
_UNREADABLE_STREAMS = (b"\x04\x22\x4d\x18", b"\x28\xb5\x2f\xfd")  # LZ4 and Zstandard.


def memory_for(content: Path, capacity: int) -> int:
    """Caution alone never keeps a model off a replica that has `capacity` in all."""
    files = (path for path in content.rglob("*") if path.is_file() and not path.is_symlink())
    size = sum(map(_unpacked_size, files))
    return max(size, min(_FACTOR * size + _OVERHEAD_BYTES, capacity))


def _unpacked_size(path: Path) -> int:
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(8)
        file.seek(0)
        if start.startswith(_UNREADABLE_STREAMS):
            return size * _ASSUMED_RATIO
        try:
            if start.startswith(b"PK\x03\x04"):
                with zipfile.ZipFile(file) as packed:
                    return max(size, sum(member.file_size for member in packed.infolist()))
            if unpacker := next((kind() for magic, kind in _STREAMS.items() if start.startswith(magic)), None):
                return max(size, _sample(file, unpacker) * size // file.tell())
        except (OSError, ValueError, NotImplementedError, zlib.error, lzma.LZMAError, zipfile.BadZipFile):
            pass  # It only began like a packed file.
    return size


def _sample(file: IO[bytes], unpacker: Any) -> int:
    """How much the start of `file` unpacks to, a piece at a time."""
    total, data = 0, b""
    pending = False  # The last input has more to give.
    while total < _SAMPLE_BYTES and not unpacker.eof and (pending or (data := file.read(_INPUT_BYTES))):
        length = len(unpacker.decompress(data, _OUTPUT_BYTES))
        total += length
        pending, data = length == _OUTPUT_BYTES, getattr(unpacker, "unconsumed_tail", b"")
    return total
