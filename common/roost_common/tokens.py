"""Where a token is kept, so that a newcomer never types one."""

from pathlib import Path

import platformdirs

from roost_common.errors import RoostError


def default_state_dir() -> Path:
    return platformdirs.user_state_path("roost")


def token_path(state_dir: Path | None) -> Path:
    return (state_dir or default_state_dir()) / "token"


def find_token(given: str | None, state_dir: Path | None) -> str | None:
    """The token that was given, else the one in the state folder, else None."""
    path = token_path(state_dir)
    try:
        token = (given or path.read_text(encoding="utf-8-sig", errors="replace")).strip()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise RoostError(f"cannot read the token in {path}: {error.strerror}") from None
    if not (token.isascii() and token.isprintable()):
        raise RoostError(f"the token {'given' if given else f'in {path}'} has characters that no token has")
    return token or None
