"""A JSON array that can be far larger than any one of its elements."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from ...support.jsonable import dumps

_BATCH_BYTES = 2**20
_HEADERS = {"cache-control": "no-store"}


async def array_response(request: Request, elements: AsyncIterator[Any]) -> Response:
    """A failure in the first batch is answered as usual. A later one breaks the connection off."""

    async def batches() -> AsyncIterator[tuple[bytes, bool]]:
        """Each batch, and whether it is the last."""
        batch, separator = bytearray(b"["), b""
        async for element in elements:
            batch += separator + dumps(element)
            separator = b","
            if len(batch) >= _BATCH_BYTES:
                yield bytes(batch), False
                batch.clear()
            await asyncio.sleep(0)  # reading need not wait for anything, and other requests want a turn
            if await request.is_disconnected():
                break
        yield bytes(batch + b"]"), True

    rest = batches()
    first, is_last = await anext(rest)
    if is_last:
        await anext(rest, None)
        return Response(first, headers=_HEADERS, media_type="application/json")

    async def body() -> AsyncIterator[bytes]:
        yield first
        async for batch, _ in rest:
            yield batch

    return StreamingResponse(body(), headers=_HEADERS, media_type="application/json")
