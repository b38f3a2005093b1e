"""psycopg's pool, made to say promptly why it has no connection, and to give up on one that is silent."""

import asyncio
import contextlib
import logging
import os
import socket
from collections.abc import AsyncIterator
from typing import Any, Self

from psycopg import AsyncConnection, OperationalError
from psycopg_pool import AsyncConnectionPool, PoolTimeout

from .settings import Settings

_NAME = "b4run"
_LOOK_SECONDS = 0.05


class Connection(AsyncConnection[Any]):
    generation = 0

    def sever(self) -> None:
        """Fails the statement in progress. Cancelling it would wait for the server that is not answering."""
        with (
            contextlib.suppress(OSError, OperationalError),
            socket.socket(fileno=os.dup(self.fileno())) as copy,
        ):
            copy.shutdown(socket.SHUT_RDWR)


def _is_another_pools(record: logging.LogRecord) -> bool:
    return not any(isinstance(each, Connection) or each is _NAME for each in record.args or ())


# It would warn at every attempt. An outage is logged once, by `Database`.
logging.getLogger("psycopg.pool").addFilter(_is_another_pools)


class Pool:
    def __init__(self, settings: Settings) -> None:
        self._refusal: Exception | None = None
        self._generation = 0
        self._turns = asyncio.Semaphore(settings.pool_size)  # so a wait in the pool is a wait to connect
        pool = self

        class Watched(Connection):
            @classmethod
            async def connect(cls, *arguments: Any, **options: Any) -> Self:
                try:
                    connection = await super().connect(*arguments, **options)
                except Exception as error:
                    pool._refusal = error
                    raise
                connection.generation = pool._generation
                return connection

        self._pool = AsyncConnectionPool(
            connection_class=Watched,
            kwargs={**settings.connection(), "autocommit": True, "prepare_threshold": None},
            min_size=0,
            max_size=settings.pool_size,
            reconnect_timeout=0,  # its own back-off would delay the recovery; callers ask again
            name=_NAME,
            open=False,
        )

    @contextlib.asynccontextmanager
    async def connection(self, seconds: float | None) -> AsyncIterator[Connection]:
        """One that is severed after so many seconds."""
        earlier = self._refusal
        async with self._turns:
            connection = await self._take(earlier)
            timer = asyncio.get_running_loop().call_later(seconds, connection.sever) if seconds else None
            try:
                yield connection
            finally:
                if timer:
                    timer.cancel()
                if connection.closed:  # what ended this one has probably ended the idle ones too
                    self._generation = max(self._generation, connection.generation + 1)
                await self._pool.putconn(connection)

    async def close(self) -> None:
        await self._pool.close(timeout=1)

    async def _take(self, earlier: Exception | None) -> Any:
        if self._pool.closed:
            await self._pool.open()
        while True:
            try:
                connection = await self._pool.getconn(_LOOK_SECONDS)
            except PoolTimeout:
                if self._refusal is not earlier:
                    raise OperationalError(str(self._refusal)) from None
                continue
            if connection.generation == self._generation:
                return connection
            await connection.close()
            await self._pool.putconn(connection)
