"""The progress bar of an upload."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from roost.results import UploadProgress


@contextmanager
def upload_bar() -> Iterator[Callable[[UploadProgress], None] | None]:
    """It is drawn on standard error, if that is a terminal, from the first byte to the last."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(), progress.DownloadColumn(binary_units=True), progress.TransferSpeedColumn()
    bar = progress.Progress("uploading", *columns, console=Console(stderr=True), redirect_stdout=False)
    task = bar.add_task("")

    def show(upload: UploadProgress) -> None:
        bar.update(task, completed=upload.sent, total=upload.total)
        bar.start()
        if upload.sent == upload.total:
            bar.stop()

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
