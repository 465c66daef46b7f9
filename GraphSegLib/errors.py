"""The error that users are meant to read."""


class GraphSegError(Exception):
    """Bad input or an impossible request, described in a sentence that names the cause."""
