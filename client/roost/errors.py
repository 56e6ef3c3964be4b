"""What the client raises. Every error is a RoostError, and its message is one line for the user."""

from collections.abc import Iterable

from roost_common.errors import RoostError


class InvalidRequest(RoostError):
    """The request was refused, and changed nothing."""


class ManifestError(InvalidRequest):
    """A manifest is wrong. The message starts with its file and line."""


class NotFound(RoostError):
    """Nothing has that name."""


class AccessDenied(RoostError):
    """The token is missing or wrong."""


class Unavailable(RoostError):
    """No scheduler, gateway or replica could take the call."""


class WaitFailed(RoostError):
    """What was waited for will not happen: a load failed, or the object was deleted or changed again."""


class CheckFailed(RoostError):
    """A model's URI could not be read, so it may or may not hold new content. The rest of the change was made."""


class TimedOut(RoostError):
    """The caller's time ran out. The cluster goes on with the work."""


class InferenceError(RoostError):
    """The model, or the gateway before it, answered with an error."""


def quoted(text: str) -> str:
    """A user's text, short enough for a message."""
    return repr(text if len(text) <= 60 else f"{text[:60]}...")


def suggestion(word: str, known: Iterable[str]) -> str:
    """`; did you mean 'replicas'?`, or nothing if no known word is close."""
    import difflib

    spellings = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word[:100].lower(), spellings, n=1, cutoff=0.7)
    return f"; did you mean {spellings[close[0]]!r}?" if close else ""
