"""`python server.py --mcp`: the tools over stdin and stdout, for a client that starts the process."""

import sys
from typing import TextIO

import anyio
import uvloop

from ...errors import B4Error, StoreError, describe
from ...support.shutdown import end_tasks
from ...support.workers import adopt_loop
from ..app import ServerApp


def serve_stdio(app: ServerApp, stdout: TextIO) -> None:
    """Serves until the client closes stdin. It exits as `serve` does if it cannot start."""
    sys.exit(uvloop.run(_run(app, stdout)))


async def _run(app: ServerApp, stdout: TextIO) -> int:
    from mcp.server.stdio import stdio_server  # by now, a missing SDK has been reported

    adopt_loop()
    server, status = app.state.mcp, 0
    try:
        await app.state.runner.store()
        await app.state.start()
    except B4Error as error:
        print(describe(error), file=sys.stderr)
        status = 2 if isinstance(error, StoreError) else 1
        await app.state.stop()
    else:
        async with app.lifespan(), stdio_server(stdout=anyio.wrap_file(stdout)) as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())
    await end_tasks(status)
    return status
