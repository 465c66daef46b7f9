"""The errors that users are meant to read."""


class GraphSegError(Exception):
    """Bad input or an impossible request, described in a sentence that names the cause.

    The `details` follow the message on the screen. They may tell of the patient, so no file keeps them.
    """

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(f"{message} {details}" if details else message)
        self.message = message


class UsageError(GraphSegError):
    """An option has a wrong value, or does not apply to the job."""


class WriteError(GraphSegError):
    """A file could not be written, or would replace one that must stay. The fault is not the input's."""


class ExistsError(WriteError):
    """Writing would replace earlier output, which the user may allow."""
