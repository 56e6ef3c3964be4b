"""Gives each model its own copy of the modules that it ships."""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType


class OwnModules:
    """Inside this context, a model's modules can be imported by their plain names. Outside it, they do not exist.

    Plain names, rather than a package for each model, because that is how a pickle refers to them.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = str(folder)
        entries = list(folder.iterdir())
        self._names = {name for entry in entries if (name := _module_name(entry))}
        # A model may put any subfolder on the path, as MLflow does with code/.
        self._may_have_code = bool(self._names) or any(entry.is_dir() for entry in entries)
        self._path = [self._folder]
        self._modules: dict[str, ModuleType] = {}
        self._module_count = 0

    def __enter__(self) -> None:
        if self._may_have_code:
            sys.path[:0] = self._path
            sys.modules.update(self._modules)
            self._module_count = len(sys.modules)

    def __exit__(self, *_: object) -> None:
        if not self._may_have_code:
            return
        if len(sys.modules) != self._module_count:
            self._modules = {name: module for name, module in sys.modules.copy().items() if self._owns(name, module)}
        for name in self._modules:
            sys.modules.pop(name, None)
        # Models often add their own folder too, and the next model must not find anything there.
        self._path = list(dict.fromkeys(filter(self._contains, sys.path)))
        sys.path[:] = [entry for entry in sys.path if not self._contains(entry)]

    def forget(self) -> None:
        """Another artifact may come to be at the same path."""
        if self._may_have_code:
            for entry in [entry for entry in sys.path_importer_cache if self._contains(entry)]:
                del sys.path_importer_cache[entry]

    def _owns(self, name: str, module: object) -> bool:
        # Not getattr, which would make a lazy module load itself.
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        return name.partition(".")[0] in self._names or self._contains(file)

    def _contains(self, path: object) -> bool:
        return f"{path}/".startswith(f"{self._folder}/")


def _module_name(entry: Path) -> str | None:
    """The name by which `entry` can be imported. What the server has imported already keeps its name."""
    name = entry.name.partition(".")[0]
    if not name or name in sys.modules:
        return None
    if entry.suffix in (".py", ".so") or (entry / "__init__.py").is_file():
        return name
    return name if entry.is_dir() and not importlib.util.find_spec(name) else None
