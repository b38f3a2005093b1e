"""The log, LangSmith and OpenTelemetry, each against a stand-in on loopback."""

import json
import re
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from tests.support.apps import agent, clean_environment
from tests.support.dev import Dev
from tests.support.model import calls, fails, says
from tests.support.server import Server, until, user

ROUTE = "/desk#agent"
FILES = {
    "src/app/desk/index.py": agent('tools={"approve": ["refund"]}'),
    "src/app/desk/subagents/clerk/index.py": agent(),
    "src/app/desk/tools/refund.py": "def refund() -> str:\n    return 'refunded'\n",
    "src/app/desk/tools/peek.py": """
        import logging, os, sys, warnings

        def peek() -> bool:
            logging.getLogger("shop").warning("two\\nlines with %s", os.environ["OPENAI_API_KEY"])
            warnings.warn("careful")
            return any(name.startswith(("b4run.telemetry", "opentelemetry.exporter")) for name in sys.modules)
    """,
}
TELEMETRY = {"b4_config.py": "from b4run import Config\n\nconfig = Config(telemetry=True)\n"}


class JsonServer(Server):
    ADDRESS = r'Listening on (http://\S+:\d+)"'


class _Recorder(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.received.append((self.path, self.headers, body))
        answer = b"" if self.path.startswith("/v1/") else b"{}"
        self.send_response(200)
        self.send_header("content-length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def do_GET(self):
        self.do_POST()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def collector():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Recorder) as server:
        server.received, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def delegate(server, model, thread):
    """Three model calls, each of 5 tokens in and 3 out."""
    model.plays(calls("task", subagent="clerk", input="private"), says("private"), says("private"))
    server.wait(ROUTE, user("private"), thread)


def attributes(item):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in item.attributes}


def stop(server):
    server.process.terminate()
    assert server.process.wait(30) == 0


def test_one_line_for_each_run(server, model):
    delegate(server, model, "a outcome=x")
    model.plays(calls("refund"), fails(400))
    server.wait(ROUTE, user("private"), "parked")
    server.post_run(ROUTE, user("private"), "broken")
    until(lambda: server.log.count("Run ended") == 3)
    lines = re.findall(r"Run ended: (.*)", re.sub(r" (duration_ms=\d+|run_id=[\w-]+)", "", server.log))
    tokens = "input_tokens={} output_tokens={} total_tokens={} cost_usd={}".format
    assert lines == [
        f'thread_id="a outcome=x" route={ROUTE} outcome=ok {tokens(15, 9, 24, "0.00002175")}',
        f"thread_id=parked route={ROUTE} outcome=paused {tokens(5, 3, 8, '0.00000725')}",
        f"thread_id=broken route={ROUTE} outcome=failed {tokens(0, 0, 0, 0)}",
    ]
    assert "private" not in server.log


def test_every_line_is_json_with_no_secret(bundle, model):
    key = model.env["OPENAI_API_KEY"]
    model.plays(calls("peek"), says("fine"), fails(400, error=f"bad key {key}"))
    with JsonServer(bundle, model.env | {"B4_LOG_FORMAT": "json"}) as server:
        assert server.stream(ROUTE, user(), "t").results[0]["content"] == "false"  # no telemetry is loaded
        server.post_run(ROUTE, user(), "t")
        with socket.create_connection(("127.0.0.1", server.http.base_url.port)) as raw:
            raw.sendall(b"not http\r\n\r\n")
            raw.recv(100)
        stop(server)
        lines = [json.loads(line) for line in server.log.splitlines()]
        assert key not in server.log
    assert {each["logger"] for each in lines} >= {"b4run", "shop", "py.warnings", "uvicorn.error"}
    runs = [(each["thread_id"], each["outcome"], each["total_tokens"]) for each in lines if "route" in each]
    assert runs == [("t", "ok", 16), ("t", "failed", 0)]
    assert any("Traceback" in each.get("traceback", "") for each in lines)


def test_langsmith_gets_the_trace(bundle, model, collector):
    env = {
        "LANGSMITH_API_KEY": "ls-stand-in",
        "LANGSMITH_ENDPOINT": collector.url,
        "LANGSMITH_TRACING": "true",
    }
    with Server(bundle, model.env | env) as server:
        delegate(server, model, "traced-thread")
        stop(server)
    sent = [(headers, body) for path, headers, body in collector.received if path.startswith("/runs")]
    assert {headers["x-api-key"] for headers, _ in sent} == {"ls-stand-in"}
    text = b"".join(body for _, body in sent).decode()
    assert {ROUTE, "ChatOpenAI", "task"} <= set(re.findall(r'"name": ?"([^"]+)"', text))
    assert "traced-thread" in text and model.env["OPENAI_API_KEY"] not in text


@pytest.mark.parametrize("asked", ["", "true"])
def test_dev_traces_only_when_asked(make_app, collector, asked):
    source = "from langsmith.utils import tracing_is_enabled as on\ndef workflow(state: dict): return on()\n"
    env = {
        "LANGSMITH_API_KEY": "ls-stand-in",
        "LANGSMITH_ENDPOINT": collector.url,
        "LANGSMITH_TRACING": asked,
    }
    with Dev(make_app({"src/app/w/index.py": source}), env) as dev:
        assert dev.wait("/w#workflow") is bool(asked)
    assert asked or collector.received == []


def test_traces_and_metrics_are_flushed_at_shutdown(make_app, bundle, model, collector):
    traced = make_app(
        FILES | TELEMETRY | {"src/app/sum/index.py": "def workflow(state: dict): return 1"}
    ).build()
    assert "opentelemetry-sdk" in (traced / "requirements.txt").read_text()
    assert "opentelemetry" not in (bundle / "requirements.txt").read_text()
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
        "OTEL_SERVICE_NAME": "help-desk",
        "OTEL_BSP_SCHEDULE_DELAY": "600000",
    }
    with Server(traced, model.env | env) as server:
        delegate(server, model, "t")
        model.plays(fails(400, error="private"))
        server.post_run(ROUTE, user())
        server.wait("/sum#workflow", {})
        stop(server)
    bodies = {path: body for path, _, body in collector.received}
    assert all(b"help-desk" in body and b"private" not in body for body in bodies.values())

    spans = ExportTraceServiceRequest.FromString(bodies["/v1/traces"]).resource_spans[0].scope_spans[0].spans
    names = {span.span_id: span.name for span in spans}
    run, chat, task = "invoke_agent /desk", "chat gpt-5-mini", "execute_tool task"
    clerk = "invoke_agent /desk/subagents/clerk"
    failed = 2
    assert [(span.name, names.get(span.parent_span_id), span.status.code) for span in spans] == [
        *[(chat, run, 0), (chat, clerk, 0), (clerk, task, 0), (task, run, 0), (chat, run, 0), (run, None, 0)],
        *[(chat, run, failed), (run, None, failed)],
        ("invoke_workflow /sum", None, 0),
    ]
    about = {span.name: attributes(span) for span in spans[:6]}
    asked = {"gen_ai.provider.name": "openai", "gen_ai.request.model": "gpt-5-mini"}
    for name, tokens in ((run, 15), (clerk, 5)):
        wanted = {
            **asked,
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": name.split()[1],
            "gen_ai.conversation.id": "t",
            "gen_ai.usage.input_tokens": tokens,
        }
        assert wanted.items() <= about[name].items()
    assert about[task]["gen_ai.tool.type"] == "function"
    assert [each.string_value for each in about[chat]["gen_ai.response.finish_reasons"].values] == ["stop"]
    assert attributes(spans[-1])["gen_ai.workflow.name"] == "/sum"
    emitted = {name for span in spans for name in attributes(span) if name.startswith("gen_ai.")}
    assert emitted <= {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI")}

    sent = ExportMetricsServiceRequest.FromString(bodies["/v1/metrics"]).resource_metrics[0]
    metrics = {each.name: each for scope in sent.scope_metrics for each in scope.metrics}
    assert sorted(point.as_int for point in metrics["b4.tokens"].sum.data_points) == [0, 0, 9, 15]
    assert [point.as_int for point in metrics["b4.runs"].sum.data_points] == [1, 1, 1]
    assert [point.count for point in metrics["b4.run.duration"].histogram.data_points] == [1, 1, 1]
    tokens, seconds = metrics["gen_ai.client.token.usage"], metrics["gen_ai.client.operation.duration"]
    assert (tokens.unit, seconds.unit) == ("{token}", "s")
    used, took = tokens.histogram.data_points, seconds.histogram.data_points
    assert {attributes(each)["gen_ai.token.type"]: (each.count, each.sum) for each in used} == {
        "input": (3, 15),
        "output": (3, 9),
    }
    assert {"error.type" in attributes(each): each.count for each in took} == {False: 3, True: 1}
    for point in (*used, *took):
        assert (asked | {"gen_ai.operation.name": "chat"}).items() <= attributes(point).items()
    assert [*used[0].explicit_bounds[:3], used[0].explicit_bounds[-1]] == [1, 4, 16, 67108864]
    assert [*took[0].explicit_bounds[:3], took[0].explicit_bounds[-1]] == [0.01, 0.02, 0.04, 81.92]

    wrong = clean_environment(**env, OTEL_EXPORTER_OTLP_PROTOCOL="grpc")
    done = subprocess.run([sys.executable, "-c", "import server"], cwd=traced, env=wrong, capture_output=True)
    assert (done.returncode, b"must be http/protobuf" in done.stderr) == (1, True)
