"""The errors that users read."""


class RoostError(Exception):
    """Something a user can put right. The message is one line that names the cause; it is shown with no traceback."""


class Displaced(RoostError):
    """Another agent has taken this one's replica. It has an exit status of its own, so that nothing restarts it."""
