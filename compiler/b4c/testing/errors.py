"""Why an app cannot be tested."""

from collections.abc import Sequence

from b4c.diagnostics import Diagnostic


class AppError(Exception):
    """The app does not compile or does not load. The message is complete, and needs no traceback."""

    def __init__(self, message: str, diagnostics: Sequence[Diagnostic] = ()) -> None:
        super().__init__(message)
        self.diagnostics = diagnostics
