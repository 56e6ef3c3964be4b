"""A limit of zero on the size of files stands in for a full disk, and needs no root."""

import contextlib
import resource

import psutil


@contextlib.contextmanager
def full_disk(roost_process):
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)

    def limit_family(size):
        for process in [psutil.Process(roost_process.process.pid), *roost_process.children()]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.rlimit(resource.RLIMIT_FSIZE, (size, hard))

    limit_family(0)
    try:
        yield
    finally:
        limit_family(soft)
