"""Runs the inspector in an event loop that has other work, and loads nothing until someone connects."""

import asyncio
import importlib
import logging
import socket

from .backend import Backend


async def serve(listener: socket.socket, backend: Backend) -> None:
    """Until it is cancelled."""
    await _first_visit(listener)
    for module in ("uvicorn", f"{__package__}.app"):  # in a thread, as the loop may be relaying streams
        await asyncio.to_thread(importlib.import_module, module)

    import uvicorn

    from .app import create_inspector
    from .local_users import OwnUserOnly

    config = uvicorn.Config(
        OwnUserOnly(create_inspector(backend)),
        http="httptools",
        ws="none",
        lifespan="off",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
    )
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([listener])  # not `serve`, which would take the signals
    try:
        await server.main_loop()
    finally:
        server.servers[0].close()
        logging.getLogger("uvicorn.error").disabled = True  # it would report each open stream as a crash


async def _first_visit(listener: socket.socket) -> None:
    loop, visited = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(listener, visited.set)
    try:
        await visited.wait()
    finally:
        loop.remove_reader(listener)
