"""OpenTelemetry traces and metrics. Only an app with `Config(telemetry=True)` imports this."""

import atexit
import functools
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook
from langgraph.errors import GraphBubbleUp

from ..contract.hints import install_command
from ..errors import B4Error
from ..events import around_subagent
from ..runs.report import RunReport, observers
from .genai import request_attributes, response_attributes

try:
    from opentelemetry import context, metrics, trace
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import ConsoleMetricExporter, PeriodicExportingMetricReader
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
except ImportError as error:
    _command = install_command("opentelemetry-sdk", "opentelemetry-exporter-otlp-proto-http")
    raise B4Error(f"`Config(telemetry=True)` needs OpenTelemetry ({error}). Run: {_command}") from None

_FLUSH_SECONDS = 3.0  # a collector that is down must not hold up a shutdown
_DURATION_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900)
# The GenAI conventions advise these buckets, and name these attributes for both of their metrics.
_CALL_BUCKETS = tuple(0.01 * 2**power for power in range(14))
_TOKEN_BUCKETS = tuple(4**power for power in range(14))
_MEASURED_BY = (
    "gen_ai.operation.name",
    "gen_ai.provider.name",
    "gen_ai.request.model",
    "gen_ai.response.model",
)

_calls: ContextVar[BaseCallbackHandler | None] = ContextVar("b4_telemetry", default=None)
_agents: ContextVar[tuple["_Agent", ...]] = ContextVar("b4_agents", default=())  # the innermost is last
_own_providers: list[TracerProvider | MeterProvider] = []


@functools.cache
def start() -> None:
    """Providers that the app has installed itself are used as they are."""
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        traces = TracerProvider(shutdown_on_exit=False)
        for exporter in _exporters("TRACES", otlp=OTLPSpanExporter, console=ConsoleSpanExporter):
            traces.add_span_processor(BatchSpanProcessor(exporter))
        trace.set_tracer_provider(traces)
        _own_providers.append(traces)
    if not isinstance(metrics.get_meter_provider(), MeterProvider):
        exporters = _exporters("METRICS", otlp=OTLPMetricExporter, console=ConsoleMetricExporter)
        meters = MeterProvider([*map(PeriodicExportingMetricReader, exporters)], shutdown_on_exit=False)
        metrics.set_meter_provider(meters)
        _own_providers.append(meters)
    for provider in _own_providers:
        atexit.register(provider.shutdown)  # for a host that sends no lifespan events
    register_configure_hook(_calls, inheritable=True)
    observers.append(_Runs().observe)


def flush() -> None:
    """Sends what is waiting. In threads, because an exporter's retries can outlast its timeout."""
    for provider in _own_providers:
        atexit.unregister(provider.shutdown)
    providers = trace.get_tracer_provider(), metrics.get_meter_provider()
    flushes = filter(None, (getattr(each, "force_flush", None) for each in providers))
    threads = [threading.Thread(target=each, daemon=True) for each in flushes]
    deadline = time.monotonic() + _FLUSH_SECONDS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))


def _exporters(signal: str, **known: Callable[[], Any]) -> list[Any]:
    variable = f"OTEL_{signal}_EXPORTER"
    names = {name.strip() for name in (os.environ.get(variable) or "otlp").lower().split(",")} - {"none"}
    if names - known.keys():
        raise B4Error(f"{variable} must be otlp, console or none, not {os.environ[variable]!r}.")
    settings = f"OTEL_EXPORTER_OTLP_{signal}_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"
    setting = next(filter(os.environ.get, settings), None)
    if "otlp" in names and setting and os.environ[setting].strip() != "http/protobuf":
        raise B4Error(f"{setting} must be http/protobuf, not {os.environ[setting]!r}.")
    return [known[name]() for name in names]


class _Runs:
    def __init__(self) -> None:
        self.tracer = trace.get_tracer("b4run")
        meter = metrics.get_meter("b4run")
        self._count = meter.create_counter("b4.runs", "{run}", "Runs that have ended")
        self._tokens = meter.create_counter("b4.tokens", "{token}", "Tokens that runs have used")
        self._duration = meter.create_histogram(
            "b4.run.duration",
            "s",
            "How long runs took",
            explicit_bucket_boundaries_advisory=_DURATION_BUCKETS,
        )
        self.call_tokens = meter.create_histogram(
            "gen_ai.client.token.usage",
            "{token}",
            "Number of input and output tokens used.",
            explicit_bucket_boundaries_advisory=_TOKEN_BUCKETS,
        )
        self.call_duration = meter.create_histogram(
            "gen_ai.client.operation.duration",
            "s",
            "GenAI operation duration.",
            explicit_bucket_boundaries_advisory=_CALL_BUCKETS,
        )

    def observe(self, report: RunReport) -> Callable[[], None]:
        route = {"b4.route": report.route}
        name, _, kind = report.route.rpartition("#")
        calls = _Calls(self, report.thread_id)
        if kind == "agent":
            span = calls.start("invoke_agent", name, {**route, "gen_ai.agent.name": name})
        else:
            span = calls.start("invoke_workflow", name, {**route, "gen_ai.workflow.name": name})
        # The context is the run's own, so none of this needs to be undone.
        context.attach(trace.set_span_in_context(span))
        _calls.set(calls)
        _agents.set((_Agent(span),) if kind == "agent" else ())
        around_subagent.set(calls.subagent)

        def end() -> None:
            calls.end_all()
            ended = {**route, "b4.outcome": report.outcome}
            span.set_attributes(ended)
            usage = report.usage
            for kind, used in (("input", usage.input_tokens), ("output", usage.output_tokens)):
                span.set_attribute(f"gen_ai.usage.{kind}_tokens", used)
                self._tokens.add(used, {**route, "gen_ai.token.type": kind})
            _end(span, report.error_type)
            self._count.add(1, ended)
            self._duration.record(report.seconds, ended)

        return end


class _Agent:
    """The span of an agent or a subagent, which learns its model and its usage from the calls under it."""

    def __init__(self, span: trace.Span) -> None:
        self.span = span
        self.has_model = False
        self.usage: Counter[str] = Counter()


class _Calls(BaseCallbackHandler):
    """A span for each model call, tool call and subagent of one run."""

    run_inline = True  # and so in the caller's context, which has the parent span
    ignore_chain = True

    def __init__(self, runs: _Runs, thread_id: str) -> None:
        self._runs, self._thread_id = runs, thread_id
        self._spans: dict[UUID, trace.Span] = {}
        self._requests: dict[
            UUID, tuple[float, dict[str, Any]]
        ] = {}  # each model call's start and attributes
        self._outside: dict[UUID, context.Context] = {}  # what was current before each tool

    def start(self, operation: str, subject: str, attributes: dict[str, Any]) -> trace.Span:
        shared = {"gen_ai.operation.name": operation, "gen_ai.conversation.id": self._thread_id}
        kind = trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL
        return self._runs.tracer.start_span(
            f"{operation} {subject}", kind=kind, attributes=shared | attributes
        )

    @contextmanager
    def subagent(self, route_id: str) -> Iterator[None]:
        agent = _Agent(self.start("invoke_agent", route_id, {"gen_ai.agent.name": route_id}))
        outside = context.attach(trace.set_span_in_context(agent.span))
        above, error_type = _agents.set((*_agents.get(), agent)), None
        try:
            yield
        except Exception as error:
            error_type = _failure(error)
            raise
        finally:
            _agents.reset(above)
            context.detach(outside)
            agent.span.set_attributes(agent.usage)
            _end(agent.span, error_type)

    def on_chat_model_start(self, serialized: dict[str, Any], *_: Any, run_id: UUID, **run: Any) -> None:
        attributes = request_attributes(run.get("metadata") or {}, (serialized or {}).get("kwargs") or {})
        self._spans[run_id] = self.start("chat", attributes["gen_ai.request.model"], attributes)
        self._requests[run_id] = time.monotonic(), attributes
        for agent in _agents.get()[-1:]:
            # A call that one of its tools makes is under the tool's span, and may go to any model.
            if not agent.has_model and trace.get_current_span() is agent.span:
                agent.has_model = True
                for name in ("gen_ai.provider.name", "gen_ai.request.model"):
                    agent.span.set_attribute(name, attributes[name])

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        first = next((each for choices in response.generations for each in choices), None)
        attributes = response_attributes(getattr(first, "message", None))
        if span := self._spans.get(run_id):
            span.set_attributes(attributes)
        self._measure(run_id, attributes)
        self._finish(run_id)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._measure(run_id, {}, _failure(error))
        self._finish(run_id, _failure(error))

    def on_tool_start(self, serialized: dict[str, Any], *_: Any, run_id: UUID, **run: Any) -> None:
        name = (serialized or {}).get("name") or "unknown"
        attributes = {"gen_ai.tool.name": name, "gen_ai.tool.type": "function"}
        if call_id := run.get("tool_call_id"):
            attributes["gen_ai.tool.call.id"] = call_id
        span = self._spans[run_id] = self.start("execute_tool", name, attributes)
        self._outside[run_id] = context.get_current()
        context.attach(trace.set_span_in_context(span))

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        failed = isinstance(output, ToolMessage) and output.status == "error"  # it handled its own exception
        self._finish(run_id, "tool_error" if failed else None)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._finish(run_id, _failure(error))

    def end_all(self) -> None:
        """LangChain does not report the end of every call that is cancelled."""
        while self._spans:
            self._spans.popitem()[1].end()

    def _measure(self, run_id: UUID, response: dict[str, Any], error_type: str | None = None) -> None:
        if run_id not in self._requests:
            return
        started, request = self._requests.pop(run_id)
        labels = {name: value for name, value in (request | response).items() if name in _MEASURED_BY}
        failure = {"error.type": error_type} if error_type else {}
        self._runs.call_duration.record(time.monotonic() - started, labels | failure)
        for kind in ("input", "output"):
            if (name := f"gen_ai.usage.{kind}_tokens") in response:
                self._runs.call_tokens.record(response[name], {**labels, "gen_ai.token.type": kind})
                for agent in _agents.get():
                    agent.usage[name] += response[name]

    def _finish(self, run_id: UUID, error_type: str | None = None) -> None:
        if (outside := self._outside.pop(run_id, None)) is not None:
            context.attach(outside)  # `detach` fails if this is a copy of the context where the tool began
        if span := self._spans.pop(run_id, None):
            _end(span, error_type)


def _failure(error: BaseException) -> str | None:
    """Its type. Neither a pause nor a cancellation is a failure."""
    failed = isinstance(error, Exception) and not isinstance(error, GraphBubbleUp)
    return type(error).__name__ if failed else None


def _end(span: trace.Span, error_type: str | None) -> None:
    """An error's message may quote a conversation, so only its type is sent."""
    if error_type:
        span.set_attribute("error.type", error_type)
        span.set_status(trace.StatusCode.ERROR)
    span.end()
