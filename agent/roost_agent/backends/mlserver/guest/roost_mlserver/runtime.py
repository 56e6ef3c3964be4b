"""Builds a model from its real implementation, and brackets each stretch of its code."""

import contextlib
import importlib
import os
import sys
import threading
import traceback
import types
from collections.abc import AsyncIterator, Awaitable, Generator, Iterator
from http import HTTPStatus
from pathlib import Path
from typing import Any

from mlserver import MLModel, ModelSettings
from mlserver.errors import MLServerError

from . import devices, failures, marks
from .activity import activity_in
from .memory import Meter
from .modules import OwnModules

_MEASURED = ".measured"  # In a copy's folder: a line for each process that holds the copy.
_DOUBTFUL_SIZES = range(2**17, 2**24)
_PLAUSIBLE_GROWTH = 4


def model(settings: ModelSettings) -> MLModel:
    """What MLServer calls in place of a model's class."""
    roost, copy_folder = settings.parameters.roost, Path(settings._source).parent
    sys.path_importer_cache.pop(str(copy_folder), None)  # MLServer leaves one of these behind for every load.
    # A parallel worker gets these settings second hand, with the folders worked out already.
    roost.setdefault("models", str(copy_folder.absolute().parent))
    folder = roost["folder"] = os.path.abspath(copy_folder / roost["folder"])  # noqa: PTH100
    settings._source = f"{folder}/model-settings.json"
    if "://" not in settings.parameters.uri:
        settings.parameters.uri = os.path.normpath(Path(folder, settings.parameters.uri))

    scope = _Scope(settings.name, Path(folder), Path(roost["models"]))
    meter, measured = Meter(Path(folder)), Path(roost["models"], settings.name, _MEASURED)
    try:
        with failures.explained(measured.parent, Path(settings.parameters.uri)), meter.measuring(), scope.entered():
            return _scoped(_find_class(roost["implementation"]), scope, meter, measured)(settings)
    except Exception:
        scope.close()
        meter.release()
        raise


class _Scope:
    """While a model's code runs, its own modules are importable and the activity note names it."""

    def __init__(self, name: str, folder: Path, models_folder: Path) -> None:
        self._name = name
        self._modules = OwnModules(folder)
        self._activity = activity_in(models_folder)
        self._has_threads = False
        self._entered = False

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        if self._entered:  # One of the model's methods calls another.
            yield
            return
        threads, self._entered = threading.active_count(), True
        with self._activity.running(self._name), marks.speaking(self._name), self._modules:
            try:
                yield
            except StopIteration:  # How a call returns.
                raise
            except Exception:
                _end_if_gpus_are_broken()
                raise
            finally:
                self._entered = False
                if threading.active_count() > threads and not self._has_threads:
                    self._has_threads = True
                    self._activity.begin(self._name)

    @types.coroutine
    def run(self, call: Awaitable[Any]) -> Generator[Any, Any, Any]:
        """Awaits `call`, and leaves the scope whenever it waits, because other models run then."""
        steps = call.__await__()
        resume: Any = steps.send
        value = None
        self._activity.begin(self._name)
        try:
            while True:
                try:
                    with self.entered():
                        awaited = resume(value)
                except StopIteration as end:
                    return end.value
                except SystemExit as error:
                    raise RuntimeError(f"the model called sys.exit({error.code!r})") from error
                try:
                    resume, value = steps.send, (yield awaited)
                except BaseException as error:
                    resume, value = steps.throw, error
        finally:
            self._activity.end(self._name)

    def print_error(self) -> None:
        with marks.speaking(self._name):
            traceback.print_exc()

    def close(self) -> None:
        self._modules.forget()
        if self._has_threads:
            self._has_threads = False
            self._activity.end(self._name)


def _end_if_gpus_are_broken() -> None:
    """The agent then blames the running model, and loads the others into a new server."""
    if devices.are_broken():
        traceback.print_exc()
        os._exit(1)


def _scoped(implementation: Any, scope: _Scope, meter: Meter, measured: Path) -> Any:
    class Scoped(implementation):  # type: ignore[misc]
        async def load(self) -> bool:
            with failures.explained(measured.parent, Path(self.settings.parameters.uri)), meter.measuring():
                if not await scope.run(super().load()):
                    raise ValueError("the model's load() did not return True")
            size = await _checked(meter.size, implementation, self.settings, scope)
            with contextlib.suppress(OSError), measured.open("a") as note:
                print(size, file=note)
            return True

        async def predict(self, *arguments: Any, **options: Any) -> Any:
            try:
                return await scope.run(super().predict(*arguments, **options))
            except Exception as error:
                scope.print_error()
                if isinstance(error, MLServerError):
                    raise
                # MLServer passes on the text of its own errors only.
                raise MLServerError(failures.in_brief(error), HTTPStatus.INTERNAL_SERVER_ERROR) from error

        async def predict_stream(self, *arguments: Any, **options: Any) -> AsyncIterator[Any]:
            answers = super().predict_stream(*arguments, **options)
            while (answer := await scope.run(anext(answers, None))) is not None:
                yield answer

        async def unload(self) -> bool:
            # MLServer keeps a model whose unload raises, and hides a failed load's error behind that one.
            try:
                await scope.run(super().unload())
            except Exception:
                scope.print_error()
            scope.close()
            meter.release()
            return True

    Scoped.__name__ = Scoped.__qualname__ = implementation.__name__
    return Scoped


async def _checked(size: int, implementation: Any, settings: ModelSettings, scope: _Scope) -> int:
    """Now and then a table that the whole process shares doubles during a load, and dwarfs a small model.

    So a size that the model's file does not explain is measured again, if the code is MLServer's and safe to repeat.
    """
    if not (implementation.__module__.startswith("mlserver_") and size in _DOUBTFUL_SIZES):
        return size
    with contextlib.suppress(Exception):
        file = Path(settings.parameters.uri)
        if size > _PLAUSIBLE_GROWTH * file.stat().st_size:
            meter, twin = Meter(file.parent), implementation(settings)
            with meter.measuring():
                await scope.run(twin.load())
            return min(size, meter.size or size)
    return size


def _find_class(path: str) -> Any:
    """`module.Class`, or with `module.*` the one model that the module defines."""
    module_name, _, class_name = path.rpartition(".")
    module = importlib.import_module(module_name)
    if class_name != "*":
        return getattr(module, class_name)
    classes = {value for value in vars(module).values() if isinstance(value, type) and issubclass(value, MLModel)}
    defined = [value for value in classes if value.__module__ == module_name]
    if len(defined) != 1:
        raise ValueError(f"{module_name}.py must define one subclass of mlserver.MLModel, and has {len(defined)}")
    return defined[0]
