"""Storage credentials: the secret that a model names, and the variables that only a fetch may see.

A secret is what Seldon calls a storage secret: the `name`, `type` and `parameters` of one rclone remote.
No message here repeats what a secret holds, as the scheduler stores and shows it.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from roost_common.errors import RoostError

_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,252}", re.ASCII)
_MOST_BYTES = 2**20  # As in Kubernetes.
_CONFIDENTIAL = ("access_key_id", "secret_access_key", "session_token")
# Roost's own settings, and all with which the agent reaches artifacts.
_WITHHELD = (
    *("ROOST_", "AWS_", "BOTO_", "AZURE_", "GOOGLE_", "GCSFS_", "CLOUDSDK_", "FSSPEC_", "RCLONE_"),
    *("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"),
)
_KEPT = ("AWS_EC2_METADATA_DISABLED",)  # Without it, a library would look for the machine's credentials.

Parameters = Mapping[str, str]


def environment_without_credentials() -> dict[str, str]:
    """This process's variables, for a child that runs users' code."""
    return {name: value for name, value in os.environ.items() if name in _KEPT or not name.startswith(_WITHHELD)}


@dataclass(frozen=True, slots=True)
class Remote:
    """A store, as fsspec opens it."""

    name: str
    protocol: str
    options: dict[str, Any] = field(repr=False)
    confidential: tuple[str, ...] = field(repr=False)

    def address(self, uri: str) -> str:
        """`NAME://bucket/key` or `NAME:bucket/key`, with the store's own scheme."""
        name, _, path = uri.partition(":")
        if name != self.name:
            raise RoostError(f"its secret is for URIs that start with {self.name}://")
        return f"{self.protocol}://{path.lstrip('/')}"


def locate(folder: Path | None, name: str) -> str:
    """The path of the secret that a model names, or "" if it names none."""
    if not name:
        return ""
    if not _NAME.fullmatch(name):
        raise RoostError("storageSecretName (secretName) must be a name: letters, digits, '.', '_' and '-'")
    if folder is None:
        raise RoostError(f"storageSecretName (secretName) {name!r} needs an agent with --secrets-dir")
    return str(folder / name)


@contextmanager
def opened(path: str) -> Iterator[Remote | None]:
    """A store's refusal may repeat the key that it was shown. No error leaves this block with one."""
    remote = read(Path(path)) if path else None
    try:
        yield remote
    except Exception as error:
        text = str(error)
        for value in sorted(remote.confidential if remote else (), key=len, reverse=True):
            text = text.replace(value, "***")
        if isinstance(error, RoostError) or text == str(error):
            raise
        raise RoostError(f"{type(error).__name__}: {text}") from None


def read(secret: Path) -> Remote:
    """`secret` is a file, or a folder with one file, as Kubernetes mounts a Secret."""
    try:
        return _parse(_content(secret))
    except FileNotFoundError:
        raise RoostError(f"there is no secret {secret.name!r} in {secret.parent}") from None
    except OSError as error:
        raise RoostError(f"cannot read the secret {secret.name!r}: {error.strerror}") from None
    except RoostError as error:
        raise RoostError(f"the secret {secret.name!r} {error}") from None


def _content(secret: Path) -> bytes:
    if secret.is_dir():
        keys = [entry for entry in secret.iterdir() if not entry.name.startswith("..")]  # Those are the kubelet's.
        if len(keys) != 1:
            raise RoostError(f"must have exactly one key, and has {len(keys)}")
        secret = keys[0]
    if secret.stat().st_size > _MOST_BYTES:
        raise RoostError("is larger than 1 MiB")
    return secret.read_bytes()


def _parse(content: bytes) -> Remote:
    import yaml

    try:
        document = yaml.load(content, yaml.BaseLoader)  # Every value is text: a key may look like a number.
    except (yaml.YAMLError, RecursionError):
        raise RoostError("is not YAML or JSON") from None
    match document:
        case {"name": str(name), "type": str(kind), "parameters": dict(parameters)} if all(
            isinstance(value, str) for value in parameters.values()
        ):
            if kind not in _TYPES:
                raise RoostError("must have the type s3 or gcs")
            protocol, options = _TYPES[kind]
            confidential = tuple(filter(None, map(parameters.get, _CONFIDENTIAL)))
            return Remote(name, protocol, options(parameters), confidential)
    raise RoostError("must have a name, a type, and parameters with one value each")


def _s3_options(parameters: Parameters) -> dict[str, Any]:
    key, secret = parameters.get("access_key_id"), parameters.get("secret_access_key")
    if bool(key) != bool(secret):
        raise RoostError("must have both access_key_id and secret_access_key, or neither")
    return {
        "anon": not (key or _is_on(parameters, "env_auth")),
        "key": key or None,
        "secret": secret or None,
        "token": parameters.get("session_token") or None,
        "endpoint_url": _endpoint(parameters) or None,
        "client_kwargs": {"region_name": parameters.get("region") or None},
    }


def _gcs_options(parameters: Parameters) -> dict[str, Any]:
    return {"token": _gcs_token(parameters), "endpoint_url": _endpoint(parameters).removesuffix("/storage/v1") or None}


def _gcs_token(parameters: Parameters) -> object:
    if _is_on(parameters, "anonymous"):
        return "anon"
    if key := parameters.get("service_account_credentials"):
        return _service_account(key)
    if _is_on(parameters, "env_auth"):
        return "google_default"
    raise RoostError("must have service_account_credentials, env_auth or anonymous")


def _service_account(key: str) -> object:
    """gcsfs would take a damaged key for another kind of credential, and complain of that."""
    from google.oauth2.service_account import Credentials

    try:
        account = json.loads(key)
        Credentials.from_service_account_info(account)  # type: ignore[no-untyped-call]
    except Exception:  # Whichever it is, its text may quote the key.
        raise RoostError("has service_account_credentials that are not a service account's JSON key") from None
    return account


def _endpoint(parameters: Parameters) -> str:
    endpoint = parameters.get("endpoint", "").rstrip("/")
    return f"https://{endpoint}" if endpoint and "://" not in endpoint else endpoint


def _is_on(parameters: Parameters, name: str) -> bool:
    return parameters.get(name, "").lower() == "true"


_TYPES: dict[str, tuple[str, Callable[[Parameters], dict[str, Any]]]] = {
    "s3": ("s3", _s3_options),
    "gcs": ("gs", _gcs_options),
    "google cloud storage": ("gs", _gcs_options),
}
