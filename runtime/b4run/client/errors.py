"""The client's one error."""

from collections.abc import Mapping
from typing import Any


class ClientError(Exception):
    """A call that was refused, failed or got no whole answer.

    `status` is the HTTP status of an error response, and `body` its JSON or text. `kind` is set only if a b4c
    server worded the error. `code` is a `B4_E` code, and `reason` a stable word such as `run_in_flight`.
    """

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        kind: str | None = None,
        code: str | None = None,
        reason: str | None = None,
        details: Mapping[str, Any] | None = None,
        body: Any = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.kind = kind
        self.code = code
        self.reason = reason
        self.details = details or {}
        self.body = body
