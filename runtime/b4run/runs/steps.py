"""Collects a run's steps and what its model calls use."""

import functools
import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.messages.ai import add_usage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from ..models.reply import written_size
from ..models.sizes import BYTES_PER_TOKEN, size_of, text_size
from ..stores.runs import Usage
from ..support.steps import Sizes, Step, StepKind, collector, current_step
from .prices import Prices
from .step_rows import MAX_STEPS, short_name, stored_steps

# LangChain adds the collector to every call in a run's context, whether or not the app passes its config on.
register_configure_hook(collector, inheritable=True)


@dataclass(slots=True)
class _Request:
    """One request to a model."""

    step: Step
    is_attempt: bool  # of a step that b4c's own code ends
    provider: str
    model: str
    sizes: Sizes
    has_streamed: bool = False
    is_cancelled: bool = False
    counted_chunks: list[Any] = field(default_factory=list)  # the messages that carry usage


@dataclass(slots=True)
class _Exchange:
    """What LangChain's callbacks told of a request. It is measured only if the request is cancelled."""

    prompts: Sequence[Any]  # strings, or lists of messages
    tools: object
    chunks: list[Any] = field(default_factory=list)  # strings, or messages
    events: list[Any] = field(default_factory=list)  # a model can report its answer in both ways

    def __call__(self) -> tuple[int, int]:
        sent = sum(
            text_size(each) if isinstance(each, str) else sum(map(size_of, each)) for each in self.prompts
        )
        deltas = [each.get("delta") or {} for each in self.events]
        pieces = [str(each.get("text") or each.get("reasoning") or each.get("args") or "") for each in deltas]
        written = (
            text_size(each) if isinstance(each, str) else written_size(each) for each in pieces or self.chunks
        )
        return sent + text_size(str(self.tools or "")), sum(written)


class StepCollector(BaseCallbackHandler):
    """One for each try of a run. It is called from worker threads too."""

    run_inline = True  # and so in the caller's context, which has the parent step
    raise_error = True  # for the hooks
    ignore_retriever = True
    ignore_chain = False  # in place of the base class's property, so that it can be set

    def __init__(self, route_kind: str, prices: Prices, on_progress: Callable[[], object]) -> None:
        self.ignore_chain = route_kind == "agent"  # its nodes are b4c's own
        self.models: dict[str, Usage] = {}  # replaced and never changed, so any thread may read it
        # What these raise comes out of the model call. The first get the provider and the model's id.
        self.before_model_call: list[Callable[[str, str], object]] = []
        self.after_model_call: list[Callable[[], object]] = []
        self._own_node = None if route_kind == "graph" else route_kind
        self._prices, self._on_progress = prices, on_progress
        self._steps: list[Step] = []
        self._omitted = 0
        self._open: dict[UUID, Step] = {}  # tools and nodes, by LangChain's id
        self._requests: dict[object, _Request] = {}
        self._counted: dict[int, tuple[object, _Request]] = {}  # by the `id` of a usage; see `_is_passed_on`
        self._is_closed = False
        self._lock = threading.RLock()

    def begin(self, kind: StepKind, name: str, points_at: str | None = None, within: Any = None) -> Step:
        parent = _running_step() or self._open.get(within)
        step = Step(kind, short_name(name), parent, points_at and short_name(points_at))
        with self._lock:
            if len(self._steps) < MAX_STEPS and not self._is_closed:
                self._steps.append(step)
                step.number = len(self._steps)
            else:
                self._omitted += 1
        return step

    def end(self, step: Step) -> None:
        step.stop_clock()
        self._on_progress()

    def close(self) -> None:
        """Ends what is still open, since LangChain does not report the end of every cancelled call."""
        for key, request in [*self._requests.items()]:
            request.step.status, request.is_cancelled = "interrupted", True
            self._end_request(key, None, is_billed=True)
        self._is_closed = True
        for step in self._steps:
            if step.seconds is None:
                step.status = "interrupted"
                step.stop_clock()

    def stored(self, earlier: Mapping[str, Any]) -> dict[str, Any]:
        """This try's steps after the earlier ones, as a part of `RunRecord.detail`."""
        return stored_steps(earlier, self._steps[:], self._omitted)

    @contextmanager
    def request(self, provider: str, model: str, answer: Callable[[], Any], sizes: Sizes) -> Iterator[None]:
        self._begin_request(key := object(), provider, short_name(model), None, sizes)
        try:
            yield
        except BaseException as error:
            self._fail_request(key, error, answer())
            raise
        message = answer()
        self._complete_request(key, getattr(message, "usage_metadata", None), message)

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **run: Any) -> None:
        about = run.get("metadata") or {}
        model = short_name(about.get("ls_model_name") or (serialized or {}).get("name") or "unknown")
        exchange = _Exchange(messages, (run.get("invocation_params") or {}).get("tools"))
        self._begin_request(
            run_id, str(about.get("ls_provider") or ""), model, run.get("parent_run_id"), exchange
        )

    def on_llm_start(self, serialized: Any, prompts: Any, **run: Any) -> None:
        self.on_chat_model_start(serialized, prompts, **run)

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **_: Any) -> None:
        if request := self._requests.get(run_id):
            request.has_streamed = True
            if getattr(message := getattr(chunk, "message", None), "usage_metadata", None):
                request.counted_chunks.append(message)
            if isinstance(request.sizes, _Exchange):
                request.sizes.chunks.append(str(token) if message is None else message)

    def on_stream_event(self, event: Any, *, run_id: UUID, **_: Any) -> None:
        if request := self._requests.get(run_id):
            request.has_streamed = True
            if isinstance(request.sizes, _Exchange):
                request.sizes.events.append(event)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        usage = getattr(message := _first_message(response), "usage_metadata", None)
        usage = usage or _from_openai((response.llm_output or {}).get("token_usage"))
        self._complete_request(run_id, usage, message)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **run: Any) -> None:
        message = _first_message(run.get("response"))
        # With no answer, LangChain makes an empty message for the response's headers.
        self._fail_request(run_id, error, message if getattr(message, "usage_metadata", None) else None)

    def on_tool_start(self, serialized: Any, *_: Any, run_id: UUID, **run: Any) -> None:
        name, call_id = (serialized or {}).get("name") or "unknown", run.get("tool_call_id")
        step = _running_step()
        # b4c has begun the step of a call that it makes itself.
        if not (
            step and step.kind == "tool" and (step.points_at == call_id if call_id else step.name == name)
        ):
            self._open_step("tool", name, call_id, run_id, run)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        has_failed = isinstance(output, ToolMessage) and output.status == "error"
        self._close_step(run_id, str(output.content) if has_failed else None)

    def on_chain_start(self, *_: Any, run_id: UUID, **run: Any) -> None:
        name, tags = run.get("name"), run.get("tags") or ()
        if not name or name != (run.get("metadata") or {}).get("langgraph_node") or name == "__start__":
            return
        is_own = name == self._own_node and not self._steps  # which wraps a workflow or a chain
        if not is_own and any(tag.startswith("graph:step:") for tag in tags):
            self._open_step("node", name, None, run_id, run)

    def on_chain_end(self, *_: Any, run_id: UUID, **__: Any) -> None:
        self._close_step(run_id, None)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._close_step(run_id, error)

    on_tool_error = on_chain_error

    def _is_mine(self) -> bool:
        """A run that this one starts can inherit its callbacks, and has a record of its own."""
        return not self._is_closed and collector.get() in (self, None)

    def _open_step(
        self, kind: StepKind, name: str, call_id: str | None, run_id: UUID, run: Mapping[str, Any]
    ) -> None:
        if self._is_mine():
            self._open[run_id] = step = self.begin(kind, name, call_id, run.get("parent_run_id"))
            current_step.set(step)

    def _close_step(self, run_id: UUID, error: BaseException | str | None) -> None:
        if step := self._open.pop(run_id, None):
            if error is not None:
                step.fail(error)
            self.end(step)

    def _begin_request(
        self, key: object, provider: str, model: str, within: UUID | None, sizes: Sizes
    ) -> None:
        if not self._is_mine():
            return
        for hook in self.before_model_call:
            hook(provider, model)
        self._prices.prepare(model)
        step = _running_step()
        if step and step.kind == "model":
            request = _Request(step, True, provider, model, sizes)
        else:
            request = _Request(self.begin("model", model, within=within), False, provider, model, sizes)
        request.step.name = model
        request.step.attempts += 1
        self._requests[key] = request

    def _complete_request(self, key: object, usage: Any, message: Any) -> None:
        if request := self._requests.get(key):
            if message and not request.is_attempt:
                request.step.points_at = message.id
            self._end_request(key, usage, is_billed=True, message=message)
            for hook in self.after_model_call:
                hook()

    def _fail_request(self, key: object, error: BaseException, message: Any) -> None:
        if request := self._requests.get(key):
            if not request.is_attempt:
                request.step.fail(error)
            # OpenAI's SDK raises for a structured answer that was cut off, with the answer in the error.
            told = getattr(getattr(error, "completion", None), "usage", None)
            usage = getattr(message, "usage_metadata", None) or _from_openai(getattr(told, "__dict__", None))
            # A request that the provider refused is free. One that was cut off has a cost, known or not.
            request.is_cancelled = not isinstance(error, Exception)
            is_billed = request.has_streamed or message is not None or request.is_cancelled
            self._end_request(key, usage, is_billed, message)

    def _end_request(self, key: object, usage: Any, is_billed: bool, message: Any = None) -> None:
        with self._lock:
            if (request := self._requests.pop(key, None)) is None:
                return
            parts = [each.usage_metadata for each in request.counted_chunks]
            is_passed_on = self._is_passed_on(request, parts or ([usage] if usage else []))
        usage = usage or (functools.reduce(add_usage, parts) if parts else None)
        if (usage or is_billed) and not is_passed_on:
            usage = _with_estimates(usage, request.sizes) if request.is_cancelled else usage
            used, step = self._priced(request, usage, message), request.step
            with self._lock:
                step.usage = used.plus(step.usage) if step.usage else used
                earlier = self.models.get(request.model)
                self.models = {**self.models, request.model: used.plus(earlier) if earlier else used}
        if not request.is_attempt:
            request.step.stop_clock()
        self._on_progress()

    def _is_passed_on(self, request: _Request, usages: Sequence[object]) -> bool:
        """Whether this model only wraps another, whose answer it gives as its own and which is counted."""
        _, inner = self._counted.get(id(usages[0]), (None, None)) if usages else (None, None)
        if not self._requests:
            self._counted.clear()
        elif usages:
            self._counted[id(usages[0])] = usages[0], request
        return inner is not None and inner.provider != request.provider

    def _priced(self, request: _Request, usage: Mapping[str, Any] | None, message: Any) -> Usage:
        if usage and usage.get("total_cost") == 0:  # LangChain's cache answered
            return Usage()
        read, written = ((usage or {}).get(name) or 0 for name in ("input_tokens", "output_tokens"))
        if not (usage and (read or written)):
            return Usage(unpriced_calls=1)
        answered_by = (getattr(message, "response_metadata", None) or {}).get("model_name")
        cost = self._prices.cost(request.provider, request.model, usage, answered_by and str(answered_by))
        return Usage(read, written, cost or 0.0, int(cost is None))


def _running_step() -> Step | None:
    """LangChain ends a step in a copy of the context where it began, so an ended one can still be current."""
    step = current_step.get()
    while step and step.seconds is not None:
        step = step.parent
    return step


def _first_message(response: LLMResult | None) -> Any:
    """Each of a request's choices carries the usage of them all."""
    first = next((each for choices in response.generations for each in choices), None) if response else None
    return getattr(first, "message", None)


def _with_estimates(usage: Mapping[str, Any] | None, sizes: Sizes) -> Mapping[str, Any] | None:
    """Most providers report their counts last, and bill a call that is cancelled before that."""
    try:
        read, written = (math.ceil(size / BYTES_PER_TOKEN) for size in sizes())
    except Exception:  # an app's own model can stream anything, and its run must still end
        return usage
    told = {name: value for name, value in (usage or {}).items() if value}
    return {"input_tokens": read, "output_tokens": written} | told


def _from_openai(usage: object) -> dict[str, Any] | None:
    if not (isinstance(usage, Mapping) and usage.get("prompt_tokens")):
        return None
    return {"input_tokens": usage["prompt_tokens"], "output_tokens": usage.get("completion_tokens")}
