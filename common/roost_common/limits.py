"""Roost's stated limits. Each lies well above real use; docs/reliability.md lists them."""

import re

MESSAGE_BYTES = 64 * 2**20
BATCH_OBJECTS = 20_000
DEFINITION_BYTES = 256 * 2**10
MANIFEST_BYTES = 32 * 2**20
MANIFEST_DEPTH = 32

NAME_LENGTH = 128
LABELS = 64
LABEL_LENGTH = 320
CAPABILITIES = 256
REPLICAS = 10_000
MEMORY_BYTES = 2**50
GPUS = 64
MILLICPUS = 100_000_000
WORKERS = 1024
CANDIDATES = 100
ERROR_LENGTH = 4096
TRACEBACK_LENGTH = 16_384
UPLOAD_BYTES = 2**30

COPIES_PER_REPLICA = 100_000
SUBSCRIBERS = 256
WAITING_CALLS = 50_000
OPEN_APPLY_BYTES = 8 * 2**20
WAITING_APPLY_BYTES = 64 * 2**20
TOMBSTONES = 10_000
EVENTS = 10_000

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?")


def name_problem(name: str) -> str | None:
    """Says why `name` cannot name an object."""
    if not name:
        return "is required"
    if len(name) > NAME_LENGTH:
        return f"has {len(name)} characters; the limit is {NAME_LENGTH}"
    if not _NAME.fullmatch(name):
        return f"{name!r} must be lower-case letters, digits and '-', and start and end with a letter or digit"
    return None
