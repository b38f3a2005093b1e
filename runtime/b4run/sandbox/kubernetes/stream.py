"""One program in a Pod, over the exec websocket. The first byte of each message names its channel."""

import asyncio
import json
import selectors
import ssl
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from ...api.sandbox_provider import Execution
from ..shell import TIMED_OUT, Capture, supervised
from .api import PODS, REQUEST_SECONDS, Api, ClusterError, refusal
from .manifests import CONTAINER

_STDOUT, _STDERR, _STATUS = 1, 2, 3
_BINARY, _CLOSE = 2, 8  # websocket opcodes
_CHUNK = 16 * 1024
_GRACE_SECONDS = 5  # the supervisor in the Pod keeps the time; this is for when it cannot
_PING_SECONDS = 20  # a load balancer drops a silent connection
# Version 5 only adds a way to close stdin, which the supervisor does not need.
_PROTOCOL = {"sec-websocket-protocol": "v4.channel.k8s.io"}


class NotStarted(ClusterError):
    """The connection was refused, so it is safe to send the program again."""


async def run(
    api: Api, pod: str, argv: Sequence[str], stdin: bytes, timeout_seconds: float, max_bytes: int
) -> Execution:
    command = supervised(argv, stdin_bytes=len(stdin), timeout_seconds=timeout_seconds)
    limit = timeout_seconds + _GRACE_SECONDS
    result: Future[Execution] = Future()
    result.set_running_or_notify_cancel()
    abandoned = threading.Event()

    def work() -> None:
        try:
            client = _connect(api, pod, command)
            result.set_result(_exchange(client, stdin, Capture(max_bytes), limit, abandoned))
        except Exception as error:
            result.set_exception(error)

    # Its own thread: a few long commands would fill the event loop's small pool.
    threading.Thread(target=work, name=f"exec in {pod}", daemon=True).start()
    try:
        # The client has no time limit for its handshake.
        return await asyncio.wait_for(asyncio.wrap_future(result), limit + REQUEST_SECONDS)
    except TimeoutError:
        raise ClusterError(f"Pod {pod} did not answer.") from None
    finally:
        abandoned.set()


def _connect(api: Api, pod: str, argv: Sequence[str]) -> Any:
    settings = api.client().configuration
    # Not `kubernetes.stream.stream`, which patches the shared client while it connects.
    from kubernetes.stream.ws_client import WSClient, get_websocket_url
    from websocket import WebSocketBadStatusException, WebSocketException

    query = {"container": CONTAINER, "command": argv, "stdin": "true", "stdout": "true", "stderr": "true"}
    url, headers = api.prepare(f"{PODS}/{pod}/exec")
    url += "?" + urlencode(query, doseq=True, errors="surrogateescape")
    headers |= _PROTOCOL
    try:
        return WSClient(settings, get_websocket_url(url), headers, capture_all=False, binary=True)  # type: ignore[no-untyped-call]
    except WebSocketBadStatusException as error:
        cause = refusal(error.status_code, error.resp_body or b"")
        raise NotStarted(f"Cannot run a command in Pod {pod}. {cause}", cause.status) from None
    except (OSError, WebSocketException) as error:
        raise ClusterError(f"Cannot reach the Kubernetes API at {settings.host}: {error}") from error


def _exchange(
    client: Any, stdin: bytes, output: Capture, limit: float, abandoned: threading.Event
) -> Execution:
    from websocket import WebSocketException

    try:
        client.sock.settimeout(REQUEST_SECONDS)
        return output.execution(_pump(client, stdin, output, time.monotonic() + limit, abandoned))
    except (OSError, WebSocketException) as error:
        raise ClusterError(f"The connection to the Pod broke before the command ended: {error}") from error
    finally:
        client.sock.close(timeout=0)
        client.sock.shutdown()


def _pump(client: Any, stdin: bytes, output: Capture, deadline: float, abandoned: threading.Event) -> int:
    """Reads frames itself, because `WSClient.update` buffers a flood of output without limit."""
    raw, sent, pinged = client.sock.sock, 0, time.monotonic()
    channels = {_STDOUT: output.stdout, _STDERR: output.stderr}
    with selectors.DefaultSelector() as selector:
        selector.register(raw, selectors.EVENT_READ | (selectors.EVENT_WRITE if stdin else 0))
        while not abandoned.is_set() and (now := time.monotonic()) < deadline:
            decrypted = isinstance(raw, ssl.SSLSocket) and raw.pending()
            ready = selectors.EVENT_READ if decrypted else sum(events for _, events in selector.select(0.1))
            if ready & selectors.EVENT_READ:
                opcode, data = client.sock.recv_data(control_frame=True)
                if opcode == _CLOSE:
                    raise ClusterError("The connection to the Pod closed before the command ended.")
                if opcode == _BINARY and len(data) > 1:
                    if data[0] == _STATUS:
                        return _exit_code(data[1:])
                    channels[data[0]].add(data[1:])
            elif ready:
                # A program may end without reading its input, and then its status is waiting.
                with suppress(ConnectionError, ssl.SSLEOFError):
                    client.write_stdin(stdin[sent : sent + _CHUNK])
                sent += _CHUNK
                if sent >= len(stdin):
                    selector.modify(raw, selectors.EVENT_READ)
            elif now - pinged > _PING_SECONDS:
                client.sock.ping()
                pinged = now
    if sent >= len(stdin):
        client.write_stdin(b"\n")  # the supervisor's signal, in case a proxy hides the closed connection
    return TIMED_OUT


def _exit_code(data: bytes) -> int:
    status = json.loads(data)
    if status.get("status") == "Success":
        return 0
    for cause in status.get("details", {}).get("causes", []):
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    raise ClusterError(f"The Pod could not run the command: {status.get('message')}")
