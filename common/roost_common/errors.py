"""The one kind of error that users read."""


class RoostError(Exception):
    """Something a user can put right. The message is one line that names the cause; it is shown with no traceback."""
