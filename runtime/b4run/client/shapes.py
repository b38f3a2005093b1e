"""The wire's JSON, as types. Values are plain dicts, so a newer server's fields and events come through."""

from typing import Any, Generic, Literal, NotRequired, TypedDict, TypeVar

Status = Literal["idle", "busy", "interrupted"]


class Thread(TypedDict):
    """A thread's record, without its state."""

    thread_id: str
    created_at: str
    updated_at: str
    metadata: dict[str, Any]
    status: Status
    failed: bool  # its last run ended in an error


class ThreadFile(TypedDict):
    """The name, size in bytes and type of one of a thread's files."""

    name: str
    size: int  # in bytes
    content_type: str
    updated_at: str


class ThreadState(TypedDict):
    """A thread's latest checkpoint: the state is in `values`, and the nodes that wait are in `next`."""

    values: Any
    next: list[str]
    config: dict[str, Any]
    parent_config: dict[str, Any] | None
    metadata: dict[str, Any] | None
    created_at: str | None


class Interrupt(TypedDict):
    """A question that a paused run waits on. `resume` takes its answer under `interruptId`."""

    interruptId: str
    resumeKey: str
    value: Any


class EditedCall(TypedDict):
    decision: Literal["once"]
    input: dict[str, Any]  # all of the call's arguments


class Denial(TypedDict):
    decision: Literal["deny"]
    reason: NotRequired[str]  # which the model is told


Answer = Literal["once", "always", "deny"] | EditedCall | Denial
"""The answer to a permission prompt. A graph's own interrupt takes any JSON."""


class PendingApproval(TypedDict):
    """A prompt in an approver's inbox. `detail["input"]` has the call's whole arguments."""

    interruptId: str
    thread_id: str
    route: str
    owner: str | dict[str, Any] | None  # a principal's id, or a thread policy's stamp
    created_at: str
    kind: str
    detail: dict[str, Any]  # with the call's whole arguments in `input`


class AnswerReceipt(TypedDict):
    interruptId: str
    thread_id: str


class AnsweredApproval(TypedDict):
    """Who answered a prompt, with what, and when."""

    interruptId: str
    kind: str
    tools: list[str]
    status: Literal["resolved", "cancelled"]
    payload: Any
    answered_by: str | None  # a principal's id
    operator: bool
    answered_at: str


class Cancellation(TypedDict):
    thread_id: str
    status: Status


RunStatus = Literal["pending", "running", "success", "error", "interrupted"]


class RunReceipt(TypedDict):
    run_id: str
    thread_id: str
    status: RunStatus


class RunUsage(TypedDict):
    input_tokens: int
    output_tokens: int
    cost_usd: float | None  # None if any call has no price


class Step(TypedDict):
    """One model call, tool call, subagent or node of a recorded run."""

    id: str
    parent: str | None
    kind: Literal["model", "tool", "subagent", "node"]
    name: str
    started_at: str
    duration_ms: int | None
    status: Literal["running", "success", "error", "interrupted", "denied"]
    error: str | None
    attempts: int
    usage: RunUsage | None  # of a model call
    message_id: NotRequired[str | None]
    tool_call_id: NotRequired[str | None]


class Run(RunReceipt):
    """The record of a run. It has `output` for a background run, a workflow or a chain."""

    route: str
    owner: str | dict[str, Any] | None  # a principal's id, or a thread policy's stamp
    outcome: Literal["ok", "paused", "failed", "cancelled"] | None
    background: bool
    created_at: str
    updated_at: str
    duration_ms: int | None
    error: str | None
    usage: RunUsage
    steps: NotRequired[list[Step]]  # in a list only with `detail`
    input: NotRequired[Any]
    output: NotRequired[Any]  # of a background run, a workflow or a chain


BackgroundRun = Run
"""Another name for `Run`."""


class RunPage(TypedDict):
    """A page of `search_runs`. Pass `next` as the `cursor` to get the following one."""

    runs: list[Run]
    next: NotRequired[str]  # the next page's `cursor`, if there may be one


UsageKey = Literal["route", "owner", "model", "day"]


class UsageRow(RunUsage):
    """The runs, tokens and cost of one route, owner, model or day, which `key` names."""

    key: str | None
    runs: int
    known_cost_usd: NotRequired[float]  # if `cost_usd` is None
    failed: NotRequired[int]  # by day


class Health(TypedDict):
    status: Literal["ready", "not_ready"]
    checks: NotRequired[dict[str, dict[str, Any]]]


class MemoryRecord(TypedDict):
    """A long-term memory, as the server sends it."""

    id: str
    kind: Literal["semantic", "episodic", "procedural", "reflection"]
    namespace: str
    content: str
    data: dict[str, Any]
    source: dict[str, str]
    confidence: float
    tags: list[str]
    status: Literal["candidate", "active", "superseded"]
    createdAt: str
    updatedAt: str
    supersedes: NotRequired[list[str]]
    effectiveAt: NotRequired[str]
    expiresAt: NotRequired[str]


class Approval(TypedDict):
    record: MemoryRecord
    action: Literal["activated", "superseded", "deduped"]
    superseded: list[MemoryRecord]


class MessageEnd(TypedDict):
    messageId: str


class ToolCallArgs(TypedDict):
    id: str
    name: str
    delta: str
    messageId: str


class ToolCall(TypedDict):
    id: str
    name: str
    input: Any
    messageId: str


class ToolOutput(TypedDict):
    id: str
    name: str
    output: dict[str, Any]


class Usage(TypedDict):
    provider: str | None
    model: str | None
    usage_metadata: dict[str, Any]


class PlanUpdate(TypedDict):
    todos: list[dict[str, Any]]
    tool_call_id: str


class Pause(TypedDict):
    """A graph's `interrupt()` has `value`. A permission prompt has the other three."""

    interruptId: str
    value: NotRequired[Any]
    type: NotRequired[str]
    kind: NotRequired[str]
    detail: NotRequired[dict[str, Any]]


class Snapshot(TypedDict):
    status: Status
    live: bool
    anchor: str | None
    values: Any
    input: Any
    resume: bool
    run_started_at: str | None
    turn: list[dict[str, Any]] | None
    turn_truncated: NotRequired[bool]
    interrupts: list[Interrupt]


class Detached(TypedDict):
    reason: str


class Done(TypedDict):
    output: Any
    outcome: Literal["ok", "paused", "failed", "cancelled"] | None  # None if the thread had no run to join


Name = TypeVar("Name", bound=str)
Data = TypeVar("Data")


class Named(TypedDict, Generic[Name, Data]):
    event: Name
    data: Data


FromSubagent = Literal[
    "subagent.start",
    "subagent.token",
    "subagent.reasoning",
    "subagent.custom",
    "subagent.message_end",
    "subagent.tool_call_args",
    "subagent.tool_call",
    "subagent.tool_result",
    "subagent.usage",
    "subagent.plan_update",
    "subagent.end",
]

Event = (
    Named[Literal["chunk"], str]
    | Named[Literal["reasoning"], str]
    | Named[Literal["custom"], Any]
    | Named[Literal["message_end"], MessageEnd]
    | Named[Literal["tool_call_args"], ToolCallArgs]
    | Named[Literal["tool_call"], ToolCall]
    | Named[Literal["tool_result"], ToolOutput]
    | Named[Literal["usage"], Usage]
    | Named[Literal["plan_update"], PlanUpdate]
    | Named[Literal["interrupt"], Pause]
    | Named[FromSubagent, dict[str, Any]]
    | Named[Literal["state"], Snapshot]
    | Named[Literal["detached"], Detached]
    | Named[Literal["done"], Done]
)
"""One event of a stream. A test of `event["event"]` narrows the type of `event["data"]`."""
