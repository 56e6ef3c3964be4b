"""Starts MLServer as Roost wants it. Runs in its environment, with the arguments of `serve`."""

import asyncio
import contextlib
import faulthandler
import gc
import multiprocessing
import os
import signal
import sys
from pathlib import Path

from mlserver import MLServer, Settings
from mlserver.utils import install_uvloop_event_loop

from roost_mlserver import activity, marks, repository  # type: ignore[import-not-found]

_MESSAGE_BYTES = 256 * 2**20


def end_with_any_worker(models: Path, note: str) -> None:
    """MLServer would start another and load the culprit again, for ever. The agent knows whom to blame."""
    workers = multiprocessing.active_children()

    def check() -> None:
        if (dead := next((worker for worker in workers if worker.exitcode is not None), None)) is None:
            return
        status = dead.exitcode or 0
        for bystander in (multiprocessing.current_process(), *(worker for worker in workers if worker is not dead)):
            if bystander in workers:
                bystander.kill()
                bystander.join()
            with contextlib.suppress(OSError):
                os.truncate(models / activity.note_of(bystander.name, note), 0)
        if status < 0:
            faulthandler.disable()  # The worker's stack is the one that matters.
            with contextlib.suppress(OSError):
                signal.signal(-status, signal.SIG_DFL)
            os.kill(os.getpid(), -status)
        os._exit(status)

    signal.signal(signal.SIGCHLD, lambda *_: asyncio.get_running_loop().call_soon_threadsafe(check))


async def serve(models: str, activity_note: str, host: str, http_port: str, grpc_port: str, workers: str) -> None:
    os.environ["ROOST_ACTIVITY_NOTE"] = activity_note
    settings = Settings(
        host=host,
        http_port=http_port,
        grpc_port=grpc_port,
        grpc_max_message_length=_MESSAGE_BYTES,
        debug=False,
        parallel_workers=int(workers),
        metrics_endpoint=None,
        model_repository_root=models,
        model_repository_implementation=repository.DirectRepository,
    )
    settings._custom_grpc_server_settings = {"grpc.so_reuseport": 0}  # Otherwise two servers share a port in silence.
    server = MLServer(settings)
    if settings.parallel_workers:
        end_with_any_worker(Path(models), activity_note)
    gc.freeze()  # The collections that follow unloads need not look through the server itself.
    await server.start()


# Workers import this file as they start, and need these too.
faulthandler.enable()
marks.install()

if __name__ == "__main__":
    install_uvloop_event_loop()
    asyncio.run(serve(*sys.argv[1:]))
