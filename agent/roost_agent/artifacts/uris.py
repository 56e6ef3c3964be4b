"""Keeps a URI's credentials out of what people read."""

import re

_QUERY = re.compile(r"(\?|%3F)[^\s'\"]+")
_USER = re.compile(r"(?<=://)[^/\s]*@")


def redact(text: str, uri: str = "") -> str:
    """`text` without the query or the user of `uri`, nor of any other URI, such as one that it redirects to."""
    if query := uri.partition("?")[2]:
        text = text.replace(f"?{query}", "")
    return _USER.sub("", _QUERY.sub("", text))
