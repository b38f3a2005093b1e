"""The store's index and ttl, for a graph's code and on the wire, with a provider's embeddings on loopback."""

import json
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from langgraph_sdk import get_sync_client

from tests.support.apps import App
from tests.support.server import Server, until

FILES = {
    "b4_config.py": """
        from b4run import Config

        config = Config(
            graph_store={
                "index": {"dims": 2, "embed": "ollama:topics", "fields": ["text"]},
                "ttl": {"default_seconds": 600, "sweep_interval_seconds": 0.5},
            }
        )
    """,
    "src/app/recall/index.py": """
        from langgraph.graph import START, StateGraph

        def recall(state, *, store):
            return {"found": [item.key for item in store.search(("facts",), query="food", limit=1)]}

        graph = StateGraph(dict).add_node(recall).add_edge(START, "recall").compile()
    """,
}


class Ollama(BaseHTTPRequestHandler):
    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["content-length"])))["input"]
        self.send_response(200)
        self.end_headers()
        vectors = [[1, 0] if text in ("food", "peanut") else [0, 1] for text in texts]
        self.wfile.write(json.dumps({"embeddings": vectors}).encode())


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    bundle = App(tmp_path_factory.mktemp("store") / "root", FILES).build()
    with ThreadingHTTPServer(("127.0.0.1", 0), Ollama) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        with (
            Server(bundle, {"OLLAMA_HOST": f"http://127.0.0.1:{model.server_port}"}) as server,
            get_sync_client(url=str(server.http.base_url.join("/langgraph")), api_key=None) as client,
        ):
            yield server, client
        model.shutdown()


def test_a_model_named_by_its_id_is_installed_and_ranks_searches(served):
    server, client = served
    required = (server.bundle / "requirements.txt").read_text().split()
    assert {"langchain", "langchain-ollama"} <= {*required}
    client.store.put_item(["facts"], "nut", {"text": "film", "note": "peanut"}, index=["note"])
    client.store.put_item(["facts"], "film", {"text": "film", "note": "peanut"})
    client.store.put_item(["facts"], "off", {"text": "peanut"}, index=False)
    found = client.store.search_items(["facts"], query="food")["items"]
    assert [item["key"] for item in found] == ["nut", "film", "off"]
    assert [item["score"] for item in found] == pytest.approx([1, 0, None])
    assert client.runs.wait(None, "recall", input={}) == {"found": ["nut"]}


def test_items_are_renewed_by_reads_and_swept(served):
    server, client = served

    def expiry(key):
        with closing(sqlite3.connect(server.data / "b4.sqlite")) as db:
            return db.execute("SELECT expires FROM store_items WHERE key = ?", [key.encode()]).fetchone()

    client.store.put_item(["brief"], "kept", {})
    client.store.put_item(["brief"], "gone", {}, ttl=0.001)
    first = expiry("kept")
    until(lambda: not expiry("gone"), 20)
    client.store.get_item(["brief"], "kept", refresh_ttl=False)
    client.store.search_items(["brief"], refresh_ttl=False)
    assert expiry("kept") == first
    client.store.get_item(["brief"], "kept")
    assert expiry("kept") > first


@pytest.mark.parametrize("bad", [{"ttl": "soon"}, {"ttl": -1}, {"ttl": 10**400}, {"index": [1]}])
def test_bad_options_are_400(served, bad):
    item = {"namespace": ["a"], "key": "k", "value": {}}
    response = served[0].http.put("/langgraph/store/items", json=item | bad)
    assert response.status_code == 400 and f"`{next(iter(bad))}` must be" in response.text
