"""Keeps credentials in URIs out of the store, statuses, events and logs."""

import re

from roost_scheduler.core.outcome import Invalid

HIDDEN = "REDACTED"

_USER_AND_PASSWORD = re.compile(r"(\b[\w+.-]+://[^\s/@:]*:)(?!\d+/)[^\s@]*(?=@)|(\bhttps?://)[^\s/@]*(?=@)")
# In a query, as a presigned URI has them, or in an rclone connection string.
_PARAMETER = re.compile(r"([?&,][\w-]*(?:sig|token|credential|key|secret|pass)[\w-]*=)[^\s&#,]*", re.IGNORECASE)


def hide(text: str) -> str:
    if "=" in text:
        text = _PARAMETER.sub(rf"\1{HIDDEN}", text)
    return _USER_AND_PASSWORD.sub(rf"\1\2{HIDDEN}", text) if "@" in text else text


def check_uri(field: str, uri: str) -> None:
    """A presigned URI is let through, since it opens one object for a short time. A lasting credential is not."""
    if ("@" in uri and _USER_AND_PASSWORD.match(uri)) or (uri.startswith(":") and _PARAMETER.search(uri)):
        raise Invalid(f"{field} holds a password, which would be stored: give credentials to the agents instead")
    if f"={HIDDEN}" in uri:
        raise Invalid(f"{field} has {HIDDEN} where a status hid its signature: give the whole URI")
