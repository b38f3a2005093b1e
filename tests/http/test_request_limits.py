"""What a client with no key can make the server hold."""

import http.client
import json
import socket
import time

import pytest

from tests.support.server import Server

FILES = {
    "src/app/echo/index.py": """
        import asyncio

        async def workflow(state: dict) -> dict:
            await asyncio.sleep(state.get("seconds", 0))
            return state
    """
}
# The real server, with less patience.
IMPATIENT = """
import server
from b4run.http.hosting import connections, serve
connections.WAIT_SECONDS = serve._KEEP_ALIVE_SECONDS = 2
serve.serve(server.app)
"""
GET = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n"
POST = b"POST /threads/%b/runs/wait HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer key\r\n"
CHUNKED = POST % b"t" + b"transfer-encoding: chunked\r\n\r\n"


@pytest.fixture(scope="module")
def server(bundle):
    with Server(bundle, {"B4_API_KEY": "key", "PORT": "0"}, ("-c", IMPATIENT)) as server:
        yield server
        assert "Traceback" not in server.log


def send(server, data):
    client = socket.create_connection(("127.0.0.1", server.http.base_url.port), timeout=30)
    client.sendall(data)
    return client


def reply(client):
    with http.client.HTTPResponse(client) as response:
        response.begin()
        body = json.loads(response.read())
    return response.status, body.get("error", {}).get("details", {}).get("code")


TOO_LARGE = {
    "one_header": GET + b"x: " + b"a" * 66_000 + b"\r\n\r\n",
    "endless_header": GET + b"x: " + b"a" * 2**20,
    "many_headers": GET + b"x: a\r\n" * 200 + b"\r\n",
    "endless_headers": GET + b"x: a\r\n" * 200_000,
    "endless_blank_lines": b"\r\n" * 2**19,
    "many_trailers": CHUNKED + b"0\r\n" + b"x: a\r\n" * 200 + b"\r\n",
    "endless_trailer": CHUNKED + b"0\r\nx: " + b"a" * 2**20,
    "endless_chunk_extension": CHUNKED + b"1;" + b"a" * 2**20,
}


@pytest.mark.parametrize("case", TOO_LARGE)
def test_too_large(server, case):
    with send(server, TOO_LARGE[case]) as client:
        assert reply(client) == (431, "headers_too_large")


def test_a_long_url(server):
    with send(server, b"GET /" + b"a" * 2**20) as client:
        assert reply(client) == (414, "url_too_long")


def test_the_limits_are_for_each_request_of_a_connection(server):
    request = GET + b"x: a\r\n" * 198 + b"y: " + b"a" * 64_000 + b"\r\n\r\n"
    with send(server, b"") as client:
        for _ in range(5):
            client.sendall(request)
            assert reply(client) == (200, None)


def test_slow_clients_are_served_and_stalled_ones_are_not(server):
    def post(thread, length):
        return POST % thread + b"content-length: %d\r\n\r\n" % length

    body = b'{"route": "/echo#workflow", "input": {"seconds": %d}}'
    with (
        send(server, b"") as silent,
        send(server, GET + b"x: ") as headers,
        send(server, post(b"a", 9999) + b" " * 9000) as stalled,
        send(server, post(b"b", 9999)) as trickling,
        send(server, post(b"c", 9999).replace(b"key", b"bad")) as keyless,
        send(server, post(b"d", 8000 + len(body % 0)) + body % 0) as slow,
        send(server, post(b"e", len(body % 4)) + body % 4) as long_run,
    ):
        assert reply(keyless)[0] == 401
        for step in range(8):
            slow.sendall(b" " * 1000)
            if step < 6:
                headers.sendall(b"a")
                trickling.sendall(b" ")
            time.sleep(0.5)
        assert [reply(each) for each in (slow, long_run)] == [(200, None)] * 2
        assert [reply(each) for each in (headers, stalled, trickling)] == [(408, "request_timeout")] * 3
        assert (silent.recv(1), keyless.recv(1)) == (b"", b"")
