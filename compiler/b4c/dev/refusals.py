"""The server's form of an error, for code that answers without loading the runtime."""

from starlette.responses import JSONResponse


def refusal(status: int, code: str, message: str) -> JSONResponse:
    error = {"kind": "request_error", "message": message, "details": {"code": code}}
    return JSONResponse({"error": error}, status)
