"""The code in the guides of `b4c add`, built and run. The server's guides share one app."""

import asyncio
import json
import re
import subprocess
import sys

import pytest
import yaml
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from b4c.cli.pages import guides, manual
from tests.support import forks
from tests.support.apps import App, agent, clean_environment
from tests.support.model import Model, Reply, calls, says
from tests.support.postgres import Postgres
from tests.support.server import Server, answer, messages, until, user

KEY = "a-long-and-random-key"
DESK = "/helpdesk#agent"


def files(*names):
    text = "".join(guides()[name].text for name in names)
    found = dict(re.findall(r"^```python\n# (\S+)\n(.*?)^```", text, re.M | re.S))
    assert len(found) == text.count("```python")
    return found


@pytest.fixture(scope="module")
def services():
    """The scripted model, which here also embeds and collects spans."""
    with Model() as model:

        class Handler(model.RequestHandlerClass):
            def do_POST(self):
                if self.path.endswith("/completions"):
                    return super().do_POST()
                body = self.rfile.read(int(self.headers["content-length"]))
                if self.path == "/v1/embeddings":
                    texts = json.loads(body)["input"]
                    vectors = [[float("refund" in each), 1.0] + [0.0] * 1534 for each in texts]
                    data = [{"index": index, "embedding": each} for index, each in enumerate(vectors)]
                    return self._send(Reply(), "application/json", [json.dumps({"data": data})])
                if self.path == "/v1/traces":
                    for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                        model.spans |= {s.name: s for scope in resource.scope_spans for s in scope.spans}
                return self._send(Reply(), "application/x-protobuf", [])

        model.RequestHandlerClass, model.spans = Handler, {}
        yield model


@pytest.fixture(scope="module")
def postgres():
    with Postgres(pgvector=True) as running:
        yield running


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return App(tmp_path_factory.mktemp("guides"), files("pgvector", "opentelemetry", "mcp"))


@pytest.fixture(scope="module")
def server(app, services, postgres):
    compose = yaml.safe_load(re.search(r"```yaml\n(.*?)```", guides()["docker"].text, re.S)[1])
    values = {"B4_DATABASE_URL": postgres.url, "B4_API_KEY": KEY, **services.env}
    env = {
        **{name: values[name] for name in compose["services"]["app"]["environment"]},
        "OPENAI_BASE_URL": values["OPENAI_BASE_URL"],
        "PASSAGES_DATABASE_URL": postgres.url,
        "OTEL_EXPORTER_OTLP_ENDPOINT": services.url,
        "OTEL_BSP_SCHEDULE_DELAY": "50",
    }
    with Server(app.build(), env) as running:
        running.http.headers["authorization"] = f"Bearer {KEY}"
        yield running


def result(server, services, call):
    services.plays(call, says("Done"))
    return messages(server.wait(DESK, user()), "ToolMessage")[0]["content"]


def test_pgvector(app, server, services):
    app.write({"a.md": b"\xef\xbb\xbfWe ship daily.\r\n\r\n\r\nA refund takes a week.\r\n", "empty.md": ""})
    done = forks.run(["src/lib/passages.py", "a.md", "empty.md", "a.md"], cwd=app.root, env=server.env)
    assert done.returncode == 0, done.stderr
    found = json.loads(result(server, services, calls("search_documents", query="my refund")))
    assert [each["content"] for each in found] == ["A refund takes a week.", "We ship daily."]


def test_opentelemetry(server, services):
    assert result(server, services, calls("check_stock", sku="A1")) == "3"
    spans = services.spans
    until(
        lambda: (
            {"inventory.lookup", "execute_tool check_stock", f"invoke_agent {DESK.removesuffix('#agent')}"}
            <= set(spans)
        ),
        20,
    )
    assert spans["inventory.lookup"].trace_id == spans["execute_tool check_stock"].trace_id


def test_mcp(server, services):
    assert result(server, services, calls("read_ticket", number=7)) == "Ticket 7 is open."
    services.plays(calls("close_ticket", number=7))
    assert "close_ticket" in json.dumps(server.wait(DESK, user())["__interrupt__"])


def test_the_manuals_call_to_another_app(server, services, monkeypatch):
    monkeypatch.setenv("SUPPORT_URL", str(server.http.base_url))
    monkeypatch.setenv("SUPPORT_KEY", KEY)
    source, relay = re.search(r"# src/app/relay/index.py\n(.*?)```", manual()["client"].text, re.S)[1], {}
    exec(source.replace("/support#agent", DESK), relay)
    services.plays(says("Relayed"))
    assert answer(asyncio.run(relay["workflow"]({"question": "Hello"}))) == "Relayed"


def event(method, path, body=None, key=KEY):
    host = "abc.lambda-url.us-east-1.on.aws"
    http = {"method": method, "path": path, "protocol": "HTTP/1.1", "sourceIp": "192.0.2.1"}
    return {
        "version": "2.0",
        "routeKey": "$default",
        "rawPath": path,
        "rawQueryString": "",
        "headers": {"host": host, "content-type": "application/json", "authorization": f"Bearer {key}"},
        "requestContext": {"domainName": host, "http": http, "stage": "$default"},
        "isBase64Encoded": False,
        **({"body": json.dumps(body)} if body else {}),
    }


def test_aws_lambda(make_app, services, postgres):
    bundle = make_app({**files("aws-lambda"), "src/app/helpdesk/index.py": agent()}).build("edge")
    run = {"route": DESK, "input": user()}
    events = [
        event("GET", "/readyz", key=""),
        event("POST", "/threads/t/runs/wait", run, key="wrong"),
        event("POST", "/threads/t/runs/stream", run),
        event("POST", "/threads/t/runs/wait", run),
    ]
    services.plays(says("One"), says("Two"))
    script = "import json, sys, lambda_function as f\n"
    script += "print(json.dumps([f.handler(each, None) for each in json.load(sys.stdin)]))"
    env = clean_environment(B4_DATABASE_URL=postgres.url, B4_API_KEY=KEY, **services.env)
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=bundle, env=env, input=json.dumps(events), text=True
    )
    replies = json.loads(printed)
    assert [each["statusCode"] for each in replies] == [200, 401, 200, 200]
    assert "event: done" in replies[2]["body"]
    output = json.loads(replies[3]["body"])
    assert answer(output) == "Two" and len(output["messages"]) == 4
