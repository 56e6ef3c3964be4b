"""Keeps credentials in URIs out of the store, statuses, events and logs."""

import re

from roost_scheduler.core.outcome import Invalid

HIDDEN = "REDACTED"

_USER_AND_PASSWORD = re.compile(r"(\b[\w+.-]+://[^\s/@:]*:)(?!\d+/)[^\s@]*(?=@)|(\bhttps?://)[^\s/@]*(?=@)")
_RCLONE_SECRET = re.compile(r"(,[\w-]*(?:token|credential|key|secret|pass)[\w-]*=)[^\s,]*", re.IGNORECASE)
# Any value in a query may be a credential, but for a few that are known to choose a file.
_QUERY_VALUE = re.compile(r"([?&](?!(?:download|dl|raw|ref|alt|versionId|generation)=)[\w.-]+=)[^\s&#]*")


def hide(text: str) -> str:
    if "=" in text:
        text = _RCLONE_SECRET.sub(rf"\1{HIDDEN}", _QUERY_VALUE.sub(rf"\1{HIDDEN}", text))
    return _USER_AND_PASSWORD.sub(rf"\1\2{HIDDEN}", text) if "@" in text else text


def check_uri(field: str, uri: str) -> None:
    """A presigned URI is let through, since it opens one object for a short time. A lasting credential is not."""
    if ("@" in uri and _USER_AND_PASSWORD.match(uri)) or (uri.startswith(":") and _RCLONE_SECRET.search(uri)):
        raise Invalid(f"{field} holds a password, which would be stored: give credentials to the agents instead")
    if f"={HIDDEN}" in uri:
        raise Invalid(f"{field} has {HIDDEN} where a status hid its signature: give the whole URI")
