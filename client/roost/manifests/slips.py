"""Slips of typing and pasting whose errors would point elsewhere."""

import re

_REMEDIES = {
    r"^ *\t": "indent with spaces, not tabs",
    r"^ *```": "remove the Markdown fence",
    r"(^ *|[:,-])\xa0": "replace the non-breaking space with an ordinary one",
    r"(^|[\s,{\[])//": "a comment starts with #, not //",
}


def remedy(*suspects: str) -> str:
    """Such as `; remove the Markdown fence`, for the first of these texts that shows a slip. Otherwise nothing."""
    return next((f"; {words}" for text in suspects for slip, words in _REMEDIES.items() if re.search(slip, text)), "")
