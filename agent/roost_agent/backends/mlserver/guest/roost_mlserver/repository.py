"""Finds a model's settings with less work than MLServer, which takes longer over them than a small model's load."""

import json
from pathlib import Path
from typing import Any

from mlserver import ModelSettings
from mlserver.errors import ModelNotFound
from mlserver.settings import ModelParameters
from pydantic import BaseModel

from .runtime import model

_SETTINGS = ".model-settings.json"


class DirectRepository:
    """Looks for a model only in the folder of its name. MLServer's own reads every folder on every load."""

    def __init__(self, root: str) -> None:
        self._root = Path(root)

    async def find(self, name: str) -> list[ModelSettings]:
        file = self._root / name / _SETTINGS
        if "/" in name or name.startswith(".") or not file.is_file():
            raise ModelNotFound(name)
        return [_read(file)]

    async def list(self) -> list[ModelSettings]:
        return [_read(file) for file in self._root.glob(f"[!.]*/{_SETTINGS}")]


class _Parameters(ModelParameters):  # type: ignore[misc]
    __init__ = BaseModel.__init__  # Each field would also be looked for among the variables, and in a .env file.


class _Settings(ModelSettings):  # type: ignore[misc]
    __init__ = BaseModel.__init__
    parameters: _Parameters

    @property
    def implementation(self) -> Any:
        """MLServer would import it afresh for each load."""
        return model


def _read(file: Path) -> ModelSettings:
    return _Settings.model_validate(json.loads(file.read_bytes()) | {"_source": str(file)})
