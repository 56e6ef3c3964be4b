"""Starts MLServer as Roost wants it. Runs in its environment: MODELS_FOLDER ACTIVITY_NOTE HOST HTTP_PORT GRPC_PORT."""

import asyncio
import faulthandler
import gc
import os
import sys
from pathlib import Path

from mlserver import MLServer, ModelSettings, Settings
from mlserver.errors import ModelNotFound
from mlserver.utils import install_uvloop_event_loop

_SETTINGS = ".model-settings.json"
_MESSAGE_BYTES = 256 * 2**20


class DirectRepository:
    """Looks for a model only in the folder of its name. MLServer's own reads every folder on every load."""

    def __init__(self, root: str) -> None:
        self._root = Path(root)

    async def find(self, name: str) -> list[ModelSettings]:
        file = self._root / name / _SETTINGS
        if "/" in name or name.startswith(".") or not file.is_file():
            raise ModelNotFound(name)
        return [ModelSettings.parse_file(str(file))]

    async def list(self) -> list[ModelSettings]:
        return [ModelSettings.parse_file(str(file)) for file in self._root.glob(f"[!.]*/{_SETTINGS}")]


async def serve(models: str, activity_note: str, host: str, http_port: str, grpc_port: str) -> None:
    os.environ["ROOST_ACTIVITY_NOTE"] = activity_note
    settings = Settings(
        host=host,
        http_port=http_port,
        grpc_port=grpc_port,
        grpc_max_message_length=_MESSAGE_BYTES,
        debug=False,
        parallel_workers=0,
        metrics_endpoint=None,
        model_repository_root=models,
        model_repository_implementation=DirectRepository,
    )
    settings._custom_grpc_server_settings = {"grpc.so_reuseport": 0}  # Otherwise two servers share a port in silence.
    server = MLServer(settings)
    gc.freeze()  # The collections that follow unloads need not look through the server itself.
    await server.start()


if __name__ == "__main__":
    faulthandler.enable()
    install_uvloop_event_loop()
    asyncio.run(serve(*sys.argv[1:]))
