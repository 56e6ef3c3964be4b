"""Writing a file so that it is either whole or as it was."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from roost_common.errors import RoostError


def write_privately(path: Path, chunks: Iterable[bytes]) -> int:
    """Replaces `path` with a file that only its owner can read, and returns its size."""
    try:
        if path.exists() and not path.is_file():
            raise RoostError(f"cannot write {path}: it is not a plain file")
        target = path.resolve()
        descriptor, partial = tempfile.mkstemp(dir=target.parent, prefix=".roost-", suffix=".partial")
        try:
            with os.fdopen(descriptor, "wb") as file:
                written = sum(map(file.write, chunks))
                file.flush()
                os.fsync(file)
            Path(partial).replace(target)
        finally:
            Path(partial).unlink(missing_ok=True)
    except OSError as error:
        raise RoostError(f"cannot write {path}: {error.strerror}") from None
    return written
