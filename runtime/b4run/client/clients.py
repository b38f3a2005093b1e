"""The two clients. They differ only in how they wait: the operations are in `calls`."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Mapping
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

import httpx

from . import calls
from .answers import ClientError, EventReader, broken_stream, error_of, is_stream
from .calls import Call, Request
from .server import Destination, reading_events
from .shapes import Event

if TYPE_CHECKING:
    from ..api.auth import Principal
    from ..in_process.transport import InProcessTransport

P = ParamSpec("P")
T = TypeVar("T")

_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20)  # each run holds a connection


def _connect(
    url: str | None,
    principal: "Principal | None",
    api_key: str | None,
    headers: Mapping[str, str] | None,
    timeout_seconds: float | None,
    http: object,
) -> tuple[Destination, "InProcessTransport | None"]:
    if url is not None:
        if principal is not None:
            raise ValueError("`principal` is for a client with no URL. Over HTTP, sign in with `api_key`")
        return Destination(url, api_key, headers, timeout_seconds), None
    if api_key is not None or http is not None:
        raise ValueError("`api_key` and `http` need a URL. With none, the client calls its own app")
    try:
        from .own_app import OwnApp
    except ModuleNotFoundError as error:
        message = "A client with no URL works only inside a b4c app of the `server` or `edge` target."
        raise ClientError(message, reason="no_app") from error
    app = OwnApp(headers, principal)
    return app, app.transport


def _like(operation: Callable[..., object], method: Any) -> None:
    """Makes `help()` show the operation's name, text and parameters for the method."""
    functools.update_wrapper(method, operation, ("__name__", "__qualname__", "__doc__"))
    itself = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    method.__signature__ = inspect.Signature([itself, *inspect.signature(operation).parameters.values()])


def _call(operation: Callable[P, Call[T]]) -> Callable[Concatenate["Client", P], T]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        call = operation(*args, **kwargs)
        with self._server.reaching():
            return call.read(self._http.request(**self._server.arguments(call.request)))

    _like(operation, method)
    return method


def _async_call(
    operation: Callable[P, Call[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        call = operation(*args, **kwargs)
        with self._server.reaching():
            return call.read(await self._http.request(**self._server.arguments(call.request)))

    _like(operation, method)
    return method


def _events(
    operation: Callable[P, Request],
) -> Callable[Concatenate["Client", P], Generator[Event, None, None]]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Generator[Event, None, None]:
        arguments, reader = self._server.arguments(operation(*args, **kwargs)), EventReader()
        with self._server.reaching(), self._http.stream(**arguments) as response:
            if not is_stream(response):
                response.read()
                raise error_of(response)
            with reading_events():
                for chunk in response.iter_bytes():
                    yield from reader.feed(chunk)
                    if reader.done:
                        return
        raise broken_stream()

    _like(operation, method)
    return method


def _async_events(
    operation: Callable[P, Request],
) -> Callable[Concatenate["AsyncClient", P], AsyncGenerator[Event, None]]:
    async def method(
        self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs
    ) -> AsyncGenerator[Event, None]:
        arguments, reader = self._server.arguments(operation(*args, **kwargs)), EventReader()
        with self._server.reaching():
            async with self._http.stream(**arguments) as response:
                if not is_stream(response):
                    await response.aread()
                    raise error_of(response)
                with reading_events():
                    async for chunk in response.aiter_bytes():
                        for event in reader.feed(chunk):
                            yield event
                        if reader.done:
                            return
        raise broken_stream()

    _like(operation, method)
    return method


class Client:
    """A client for a b4c server, or for the app that it runs in.

    Args:
        url: The server's address, with the prefix that it is mounted under. With none, the client calls its
            own app as the current caller.
        principal: With no `url`, whom to act as in place of the current caller. No sign-in is checked.
        api_key: The bearer token: the server's key, or a user's token. `B4_API_KEY` is not read.
        headers: Sent with every request.
        timeout_seconds: The limit for each connect, write and read. It never limits the wait for a run.
        http: Your own httpx client, for TLS, proxy or auth settings. It is yours to close.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        principal: "Principal | None" = None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        timeout_seconds: float | None = 30.0,
        http: httpx.Client | None = None,
    ) -> None:
        self._server, transport = _connect(url, principal, api_key, headers, timeout_seconds, http)
        self._http = http or httpx.Client(limits=_LIMITS, transport=transport)
        self._owns_http = http is None

    create_thread = _call(calls.create_thread)
    get_thread = _call(calls.get_thread)
    search_threads = _call(calls.search_threads)
    delete_thread = _call(calls.delete_thread)
    upload_file = _call(calls.upload_file)
    download_file = _call(calls.download_file)
    list_files = _call(calls.list_files)
    delete_file = _call(calls.delete_file)
    get_state = _call(calls.get_state)
    pending_interrupts = _call(calls.pending_interrupts)
    wait = _call(calls.wait)
    resume = _call(calls.resume)
    approvals = _call(calls.approvals)
    answer = _call(calls.answer)
    answered_approvals = _call(calls.answered_approvals)
    cancel = _call(calls.cancel)
    submit = _call(calls.submit)
    get_run = _call(calls.get_run)
    list_runs = _call(calls.list_runs)
    find_run = _call(calls.find_run)
    search_runs = _call(calls.search_runs)
    usage = _call(calls.usage)
    join_run = _call(calls.join_run)
    cancel_run = _call(calls.cancel_run)
    memory_candidates = _call(calls.memory_candidates)
    approve_memory = _call(calls.approve_memory)
    reject_memory = _call(calls.reject_memory)
    health = _call(calls.health)
    readiness = _call(calls.readiness)
    stream = _events(calls.stream)
    stream_resume = _events(calls.stream_resume)
    reattach = _events(calls.reattach)

    def close(self) -> None:
        """Closes the connections, unless they belong to your own `http`."""
        if self._owns_http:
            self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncClient:
    """`Client` for asyncio. It has the same arguments and methods, to `await` or read with `async for`."""

    def __init__(
        self,
        url: str | None = None,
        *,
        principal: "Principal | None" = None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        timeout_seconds: float | None = 30.0,
        http: httpx.AsyncClient | None = None,
    ) -> None:
        self._server, transport = _connect(url, principal, api_key, headers, timeout_seconds, http)
        self._http = http or httpx.AsyncClient(limits=_LIMITS, transport=transport)
        self._owns_http = http is None

    create_thread = _async_call(calls.create_thread)
    get_thread = _async_call(calls.get_thread)
    search_threads = _async_call(calls.search_threads)
    delete_thread = _async_call(calls.delete_thread)
    upload_file = _async_call(calls.upload_file)
    download_file = _async_call(calls.download_file)
    list_files = _async_call(calls.list_files)
    delete_file = _async_call(calls.delete_file)
    get_state = _async_call(calls.get_state)
    pending_interrupts = _async_call(calls.pending_interrupts)
    wait = _async_call(calls.wait)
    resume = _async_call(calls.resume)
    approvals = _async_call(calls.approvals)
    answer = _async_call(calls.answer)
    answered_approvals = _async_call(calls.answered_approvals)
    cancel = _async_call(calls.cancel)
    submit = _async_call(calls.submit)
    get_run = _async_call(calls.get_run)
    list_runs = _async_call(calls.list_runs)
    find_run = _async_call(calls.find_run)
    search_runs = _async_call(calls.search_runs)
    usage = _async_call(calls.usage)
    join_run = _async_call(calls.join_run)
    cancel_run = _async_call(calls.cancel_run)
    memory_candidates = _async_call(calls.memory_candidates)
    approve_memory = _async_call(calls.approve_memory)
    reject_memory = _async_call(calls.reject_memory)
    health = _async_call(calls.health)
    readiness = _async_call(calls.readiness)
    stream = _async_events(calls.stream)
    stream_resume = _async_events(calls.stream_resume)
    reattach = _async_events(calls.reattach)

    async def aclose(self) -> None:
        """Closes the connections, unless they belong to your own `http`."""
        if self._owns_http:
            await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()
