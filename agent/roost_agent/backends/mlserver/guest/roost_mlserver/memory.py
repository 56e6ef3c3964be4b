"""Measures the memory that a model takes, and gives back what it leaves.

It counts what the allocators have handed out, which stays true when they reuse freed pages. The growth of resident
memory is a second opinion, for libraries with allocators of their own.
"""

import asyncio
import contextlib
import ctypes
import gc
import importlib._bootstrap
import mmap
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from . import devices

_LEAST_BYTES = 4096
_PYTHON_BLOCK_BYTES = 64  # About the mean. Python says only how many small blocks it has handed out.
_NOISE_BYTES = 4 * 2**20  # Resident memory moves by huge pages and by arenas.
_GARBAGE_BYTES = 8 * 2**20  # A collection stops every model for a moment, so it waits for this much.
_GARBAGE_SECONDS = 0.1  # MLServer lets go of a model a little after its unload.
_NEVER = 2**31 - 1


class _MallInfo(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()  # noqa: SIM905
    )


_libc = ctypes.PyDLL(None)
_MEASURABLE = hasattr(_libc, "mallinfo2")  # glibc 2.33 and later.
if _MEASURABLE:
    _libc.mallinfo2.restype = _MallInfo

# The import system has no public hook around the running of a module.
_imports: Any = importlib._bootstrap
_load_module = _imports._load_unlocked


class _Reading(NamedTuple):
    allocated: int
    resident: int


def _read() -> _Reading:
    heap = _libc.mallinfo2()
    _, resident, from_files, *_ = map(int, Path("/proc/self/statm").read_bytes().split())
    allocated = heap.uordblks + heap.hblkhd + sys.getallocatedblocks() * _PYTHON_BLOCK_BYTES
    return _Reading(allocated, (resident - from_files) * mmap.PAGESIZE)


def _trim() -> None:
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)


class Meter:
    """One model's memory. The agent loads one model at a time; loads that overlap even so go unmeasured."""

    _running: ClassVar[list["Meter"]] = []
    _garbage = 0

    def __init__(self, folder: Path) -> None:
        self._folder = f"{folder}/"
        self._allocated = self._resident = 0
        self._sound = _MEASURABLE

    @property
    def size(self) -> int:
        """0 if it is not known."""
        return self._best_guess() if self._sound else 0

    @contextlib.contextmanager
    def measuring(self) -> Iterator[None]:
        Meter._collect_garbage()
        running = Meter._running
        running.append(self)
        if len(running) > 1:
            for meter in running:
                meter._sound = False
        try:
            with self._counting() if self._sound else contextlib.nullcontext():
                yield
        finally:
            running.remove(self)

    def release(self) -> None:
        """The model is going. What it frees must not count in favour of a load that is under way."""
        # What it holds on a GPU is not measured, so there any model is worth a collection.
        size = self._best_guess() if self._sound and not devices.in_use() else _GARBAGE_BYTES
        for meter in Meter._running:
            meter._allocated += self._allocated
        Meter._garbage += size
        asyncio.get_running_loop().call_later(_GARBAGE_SECONDS, Meter._collect_garbage)

    def _best_guess(self) -> int:
        uncounted = self._resident > self._allocated + _NOISE_BYTES
        return max(self._resident if uncounted else self._allocated, _LEAST_BYTES)

    @contextlib.contextmanager
    def _counting(self) -> Iterator[None]:
        # Older garbage stays, or its end would be taken off this model's size.
        thresholds = gc.get_threshold()
        gc.collect(1)
        gc.set_threshold(*thresholds[:2], _NEVER)
        _imports._load_unlocked = self._import
        before = _read()
        try:
            yield
        finally:
            _imports._load_unlocked = _load_module
            gc.collect(1)
            gc.set_threshold(*thresholds)
            if (after := _read()).resident - before.resident > _NOISE_BYTES:
                _trim()  # What the load needed only for a moment.
                after = _read()
            self._add(before, after)

    def _import(self, spec: ModuleSpec) -> Any:
        """A library is there for every model, and stays when this one goes."""
        if str(spec.origin).startswith(self._folder):
            return _load_module(spec)
        with self._not_counting():
            return _load_module(spec)

    @contextlib.contextmanager
    def _not_counting(self) -> Iterator[None]:
        _imports._load_unlocked = _load_module
        before = _read()
        try:
            yield
        finally:
            gc.collect(1)
            self._add(_read(), before)
            if self in Meter._running:  # A thread's import can outlast the load.
                _imports._load_unlocked = self._import

    def _add(self, before: _Reading, after: _Reading) -> None:
        self._allocated += after.allocated - before.allocated
        self._resident += after.resident - before.resident

    @staticmethod
    def _collect_garbage() -> None:
        if Meter._garbage >= _GARBAGE_BYTES:
            Meter._garbage = 0
            gc.collect()
            _trim()
            devices.give_back()
