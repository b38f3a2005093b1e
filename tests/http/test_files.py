"""A thread's files: over HTTP, in tools, and in the model's requests."""

import base64
import json
import socket
import unicodedata
from urllib.parse import quote

import pytest

from b4run.client import Client, ClientError
from b4run.stores.files import MAX_FILE_BYTES
from tests.project.test_docs import example_app
from tests.support.apps import REPOSITORY, App, agent
from tests.support.model import calls, fails, says
from tests.support.server import Server, answer, refusal, user

A = "/desk#agent"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 2000
FILES = {
    "src/app/desk/index.py": agent(),
    "src/app/desk/tools/measure.py": """
        import asyncio

        from b4run import ToolContext

        def measure(name: str, ctx: ToolContext) -> list:
            size = len(asyncio.run(ctx.files.read(name)))
            asyncio.run(ctx.files.write("size.txt", f"{size} bytes"))
            return [{"type": "b4_file", "name": "size.txt"}]
    """,
    "src/app/names/index.py": """
        async def workflow(state: dict, ctx):
            return [each.name for each in await ctx.files.list()]
    """,
    "src/app/own/index.py": """
        from langgraph.graph import START, MessagesState, StateGraph

        graph = StateGraph(MessagesState).add_node("n", lambda state: {}).add_edge(START, "n").compile()
    """,
}


@pytest.fixture(scope="module")
def server(tmp_path_factory, scripted):
    with Server(App(tmp_path_factory.mktemp("files") / "app", FILES).build(), scripted.env) as server:
        yield server


@pytest.fixture
def client(server):
    with Client(str(server.http.base_url), http=server.http) as client:
        yield client


@pytest.fixture
def thread(client):
    return client.create_thread()["thread_id"]


def showing(*names):
    return user([{"type": "text", "text": "Look"}, *({"type": "b4_file", "name": each} for each in names)])


def last_request(model):
    return json.dumps(model.requests[-1])


def test_a_file_of_the_largest_size_goes_in_and_out(server, client, thread):
    data = bytes(range(256)) * (MAX_FILE_BYTES // 256)
    assert client.upload_file(thread, "big.bin", data)["size"] == MAX_FILE_BYTES
    path = f"/threads/{thread}/files/big.bin"
    assert refusal(server.http.put(path, content=iter([data, b"x"]))) == (413, "file_too_large")
    assert client.download_file(thread, "big.bin") == data
    client.delete_file(thread, "big.bin")
    assert refusal(server.http.get(path)) == (404, "file_not_found")


def test_a_broken_upload_leaves_the_earlier_version(server, client, thread):
    client.upload_file(thread, "a.txt", "first")
    url = server.http.base_url
    with socket.create_connection((url.host, url.port)) as connection:
        head = f"PUT /threads/{thread}/files/a.txt HTTP/1.1\r\nhost: localhost\r\ncontent-length: 900\r\n\r\n"
        connection.sendall(head.encode() + b"second")
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1)
    assert client.download_file(thread, "a.txt") == b"first"


def test_a_download_is_an_attachment_and_its_name_is_text(server, client, thread):
    name = 'Résumé "1"; 100%?.html'
    stored = client.upload_file(thread, unicodedata.normalize("NFD", name), "<p>Hi</p>")
    assert (stored["name"], stored["content_type"]) == (name, "text/html")
    assert client.list_files(thread) == [stored]
    headers = server.http.get(f"/threads/{thread}/files/{quote(name)}").headers
    assert headers["content-disposition"] == (
        f"attachment; filename=\"R_sum_ _1__ 100__.html\"; filename*=UTF-8''{quote(name)}"
    )
    assert (headers["content-type"], headers["x-content-type-options"]) == (
        "application/octet-stream",
        "nosniff",
    )
    assert "sandbox" in headers["content-security-policy"]


@pytest.mark.parametrize("name", ["", "a%2Fb", "a%5Cb", "%2E%2E", "a%00", "a%09", "%FF", "x" * 256])
def test_a_bad_name_is_refused(server, thread, name):
    response = server.http.put(f"/threads/{thread}/files/{name}", content=b"x")
    assert refusal(response) == (400, "invalid_file_name")


def test_files_are_copied_and_deleted_with_their_thread(server, client, thread):
    client.upload_file(thread, "scan.png", PNG)
    copy = server.http.post(f"/langgraph/threads/{thread}/copy").json()["thread_id"]
    client.delete_thread(thread)
    with pytest.raises(ClientError, match="no such thread"):
        client.upload_file(thread, "scan.png", PNG)
    assert server.wait("/names#workflow", {}, thread) == []
    assert client.download_file(copy, "scan.png") == PNG


def test_the_model_sees_what_the_thread_only_names(server, client, thread, model):
    files = {"scan": PNG, "a.pdf": b"%PDF-1.7", "b.csv": "né,1".encode("utf-16"), "c.zip": b"PK\3\4\0"}
    for name, data in files.items():
        client.upload_file(thread, name, data)
    model.plays(calls("measure", name="scan"), says("Seen"))
    events = server.stream(A, showing(*files), thread)
    assert answer(events.output) == "Seen" and len(json.dumps([events, server.state(thread)])) < 20_000
    for expected in (
        f"data:image/png;base64,{base64.b64encode(PNG).decode()}",
        "data:application/pdf;base64,",
        "next message: 'scan', 'a.pdf'",
        "n\\u00e9,1",
        "cannot read that type",
        f"{len(PNG)} bytes",
    ):
        assert expected in last_request(model)

    client.delete_file(thread, "scan")
    server.wait(A, user(), thread)
    assert "'scan' is not among the thread's files" in last_request(model)


def test_a_file_that_the_provider_refuses_does_not_break_the_thread(server, client, thread, model):
    client.upload_file(thread, "bad.png", PNG)
    client.upload_file(thread, "good.gif", b"GIF89a")
    for name in ("bad.png", "good.gif"):
        model.plays(fails(400), says("Sorry"))
        assert answer(server.wait(A, showing(name), thread)) == "Sorry"
        assert "'bad.png' cannot be shown" in last_request(model)
    assert "data:image/gif" in last_request(model)


def test_a_text_that_is_too_long_for_the_model_does_not_break_the_thread(server, client, thread, model):
    client.upload_file(thread, "long.csv", "a row,1\n" * 1000)
    client.upload_file(thread, "short.txt", "a few words")
    for input in (showing("long.csv"), user(), showing("short.txt")):
        model.plays(fails(400), says("Sorry"))
        assert answer(server.wait(A, input, thread)) == "Sorry"
        assert "'long.csv' cannot be shown" in last_request(model)
    assert "a few words" in last_request(model)


def test_a_stated_charset_cannot_name_any_codec(server, client, thread, model):
    client.upload_file(thread, "a.bin", b"caf\xe9", content_type="application/x-a; charset=unicode_escape")
    server.wait(A, showing("a.bin"), thread)
    assert "cannot read that type" in last_request(model)


@pytest.mark.parametrize(("route", "name"), [(A, "gone.png"), (A, None), ("/own#graph", "here.png")])
def test_a_part_that_cannot_be_shown_is_refused(server, client, thread, route, name):
    client.upload_file(thread, "here.png", PNG)
    response = server.post_run(route, showing(name), thread)
    assert response.status_code == 400 and "messages.0.content.1" in response.text


def test_the_manuals_example_passes(make_app):
    assert "1 passed" in make_app(example_app(REPOSITORY / "docs/how-to/files.md")).b4c("test").stdout
