"""Tests wait for conditions, never for a fixed time."""

import asyncio
import inspect
import time

PATIENCE = 30


def until(check, what, patience=PATIENCE):
    """Polls `check` until it gives something true, and returns that."""
    deadline = time.monotonic() + patience
    while not (result := check()):
        assert time.monotonic() < deadline, f"never happened: {what}"
        time.sleep(0.02)
    return result


async def eventually(check, what, patience=PATIENCE):
    """`until` for async tests. `check` may be plain or async."""
    deadline = time.monotonic() + patience
    while True:
        result = check()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        assert time.monotonic() < deadline, f"never happened: {what}"
        await asyncio.sleep(0.02)
