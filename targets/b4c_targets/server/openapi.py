"""`openapi.json`: the HTTP interface, with the input that each of the app's routes takes."""

import json
from typing import Any

from b4c import ir
from b4run.contract import __version__

from ..manifest import slug
from ..render import HEADER, json_file, reuse
from .bodies import OBJECT, RUN_STATUS, SCHEMAS, STATUS, TEXT, Json, object_of, ref

_PARAMS = {
    "one": {"type": "string"},
    "rest": {"type": "array", "items": {"type": "string"}, "minItems": 1},
    "optional_rest": {"type": "array", "items": {"type": "string"}},
}


def _json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}


def _operation(
    name: str,
    summary: str,
    answer: Json | None,
    body: Json | None = None,
    needs_body: bool = True,
    status: str = "200",
) -> Json:
    success = (
        {status: {"description": "Success", "content": answer}}
        if answer
        else {"204": {"description": "Done"}}
    )
    failure = {"default": {"description": "A refusal or a failure", "content": _json(ref("Error"))}}
    request = {"requestBody": {"required": needs_body, "content": _json(body)}} if body else {}
    return {"operationId": name, "summary": summary, **request, "responses": success | failure}


def _query(**schemas: Json) -> Json:
    return {"parameters": [{"name": name, "in": "query", "schema": each} for name, each in schemas.items()]}


def _starting_a_run(operation: Json) -> Json:
    header = {"x-b4-run-id": {"description": "The run's id, also if it fails", "schema": TEXT}}
    return operation | {
        "responses": {status: each | {"headers": header} for status, each in operation["responses"].items()}
    }


def _of_thread(**operations: Json) -> Json:
    thread_id = {"name": "thread_id", "in": "path", "required": True, "schema": TEXT | {"maxLength": 256}}
    return {"parameters": [thread_id], **operations}


def _of_run(**operations: Json) -> Json:
    run_id = {"name": "run_id", "in": "path", "required": True, "schema": TEXT}
    return {"parameters": [*_of_thread()["parameters"], run_id], **operations}


_EVENTS = {"text/event-stream": {"schema": TEXT}}
_COUNT = {"type": "integer", "minimum": 0}
_RUN_FILTERS = [
    {"name": "status", "in": "query", "schema": RUN_STATUS},
    {"name": "limit", "in": "query", "schema": _COUNT | {"minimum": 1, "maximum": 1000, "default": 10}},
    {"name": "offset", "in": "query", "schema": _COUNT},
    {"name": "detail", "in": "query", "schema": {"type": "boolean"}},
]
_RUNS = {"type": "array", "items": ref("RecordedRun")}
_WATCHED_RUN = {"allOf": [ref("Run"), object_of([], messages=ref("OutputMessages"))]}
_SINCE = TEXT | {"description": "A date or a time in ISO 8601"}
_IDEMPOTENCY_KEY = {"name": "Idempotency-Key", "in": "header", "schema": TEXT | {"maxLength": 256}}
_MEMORIES = {"type": "array", "items": ref("Memory")}
_APPROVALS = _json(object_of(["approvals"], approvals={"type": "array", "items": OBJECT}))
_FILE_NAME = {"name": "name", "in": "path", "required": True, "schema": TEXT | {"maxLength": 255}}
_FILE_CONTENT = {"*/*": {"schema": TEXT | {"format": "binary"}}}
_MEMORY_ID = {"name": "id", "in": "path", "required": True, "schema": TEXT}

# These are the same for every app. A test holds them to the server's routes.
PATHS = {
    "/healthz": {
        "get": _operation("health", "Whether the process is up", _json(object_of(["status"], status=TEXT)))
    },
    "/readyz": {
        "get": _operation(
            "ready",
            "Whether it can take runs",
            _json(object_of(["status", "checks"], status=TEXT, checks=OBJECT)),
        )
    },
    "/threads": {
        "post": _operation(
            "createThread",
            "Create a thread",
            _json(ref("Thread")),
            object_of([], metadata=OBJECT),
            needs_body=False,
        )
    },
    "/threads/search": {
        "post": _operation(
            "searchThreads",
            "List the threads that the caller may read, newest first",
            _json({"type": "array", "items": ref("Thread")}),
            object_of(
                [],
                metadata=OBJECT,
                status=STATUS,
                text=TEXT | {"maxLength": 200},
                failed={"type": "boolean"},
                limit=_COUNT | {"minimum": 1, "maximum": 1000},
                offset=_COUNT,
            ),
            needs_body=False,
        )
    },
    "/agui/{route}": {
        "parameters": [{"name": "route", "in": "path", "required": True, "schema": TEXT}],
        "post": _operation(
            "runAgUi", "Run a route, by its key, for an AG-UI `RunAgentInput`", _EVENTS, OBJECT
        ),
    },
    "/b4/approvals": {
        "get": _operation(
            "listApprovals", "List the prompts that the caller may answer, oldest first", _APPROVALS
        )
        | {"parameters": [{"name": name, "in": "query", "schema": _COUNT} for name in ("limit", "offset")]}
    },
    "/b4/approvals/{interrupt_id}": {
        "parameters": [{"name": "interrupt_id", "in": "path", "required": True, "schema": TEXT}],
        "post": _operation(
            "answerApproval",
            "Store the answer to a prompt; its run then goes on by itself",
            _json(object_of(["interruptId", "thread_id"], interruptId=TEXT, thread_id=TEXT)),
            object_of(["payload"], payload={}, context=OBJECT, thread_id=TEXT),
            status="202",
        ),
    },
    "/b4/runs": {
        "get": _operation(
            "searchRuns",
            "List the caller's runs, or all for the operator, newest first",
            _json(object_of(["runs"], runs=_RUNS, next=TEXT)),
        )
        | _query(
            status=RUN_STATUS,
            route=TEXT,
            owner=TEXT,
            since=_SINCE,
            limit=_COUNT | {"minimum": 1, "maximum": 1000, "default": 100},
            cursor=TEXT,
        )
    },
    "/b4/runs/{run_id}": {
        "parameters": [{"name": "run_id", "in": "path", "required": True, "schema": TEXT}],
        "get": _operation("findRun", "Read a run with its steps, by its id alone", _json(ref("RecordedRun"))),
    },
    "/b4/usage": {
        "get": _operation(
            "getUsage",
            "Sum the caller's runs, tokens and cost, or everyone's for the operator",
            _json(object_of(["usage"], usage={"type": "array", "items": ref("UsageRow")})),
        )
        | _query(by={"enum": ["route", "owner", "model", "day"], "default": "route"}, since=_SINCE)
    },
    "/threads/{thread_id}/approvals": _of_thread(
        get=_operation("listAnswers", "List who answered the thread's prompts, what and when", _APPROVALS)
    ),
    "/memory/candidates": {
        "get": _operation(
            "listCandidates",
            "List the memories that wait for review",
            _json(object_of(["candidates"], candidates=_MEMORIES)),
        )
    },
    "/memory/candidates/{id}/approve": {
        "parameters": [_MEMORY_ID],
        "post": _operation(
            "approveCandidate",
            "Make a candidate active",
            _json(
                object_of(
                    ["record", "action", "superseded"],
                    record=ref("Memory"),
                    action={"enum": ["activated", "superseded", "deduped"]},
                    superseded=_MEMORIES,
                )
            ),
        ),
    },
    "/memory/candidates/{id}/reject": {
        "parameters": [_MEMORY_ID],
        "post": _operation(
            "rejectCandidate", "Delete a candidate", _json(object_of(["ok"], ok={"const": True}))
        ),
    },
    "/threads/{thread_id}": _of_thread(
        get=_operation("getThread", "Read a thread", _json(ref("Thread"))),
        delete=_operation("deleteThread", "Delete a thread and all that it holds", None),
    ),
    "/threads/{thread_id}/state": _of_thread(
        get=_operation("getState", "Read the latest checkpoint", _json(ref("ThreadState")))
    ),
    "/threads/{thread_id}/files": _of_thread(
        get=_operation(
            "listFiles",
            "List the thread's files",
            _json(object_of(["files"], files={"type": "array", "items": ref("ThreadFile")})),
        )
    ),
    "/threads/{thread_id}/files/{name}": {
        "parameters": [*_of_thread()["parameters"], _FILE_NAME],
        "put": _operation("uploadFile", "Store a file, in place of any of its name", _json(ref("ThreadFile")))
        | {"requestBody": {"required": True, "content": _FILE_CONTENT}},
        "get": _operation("downloadFile", "Read a file, as an attachment", _FILE_CONTENT),
        "delete": _operation("deleteFile", "Delete a file", None),
    },
    "/threads/{thread_id}/pending_interrupts": _of_thread(
        get=_operation(
            "getPendingInterrupts",
            "List the questions that the thread waits on",
            _json(object_of(["interrupts"], interrupts={"type": "array", "items": OBJECT})),
        )
    ),
    "/threads/{thread_id}/runs/wait": _of_thread(
        post=_starting_a_run(
            _operation("waitForRun", "Run a route and answer with its output", _json({}), _WATCHED_RUN)
        )
    ),
    "/threads/{thread_id}/runs/stream": _of_thread(
        post=_starting_a_run(
            _operation("streamRun", "Run a route and stream its events", _EVENTS, _WATCHED_RUN)
        ),
        get=_operation("attachToRun", "Stream the thread's state, and then the rest of its run", _EVENTS),
    ),
    "/threads/{thread_id}/runs": _of_thread(
        post=_operation(
            "submitRun", "Queue a background run", _json(ref("RunReceipt")), ref("Run"), status="202"
        )
        | {"parameters": [_IDEMPOTENCY_KEY]},
        get=_operation(
            "listRuns",
            "List the thread's runs, newest first",
            _json(_RUNS),
        )
        | {"parameters": _RUN_FILTERS},
    ),
    "/threads/{thread_id}/runs/{run_id}": _of_run(
        get=_operation("getRun", "Read a run with its steps", _json(ref("RecordedRun")))
    ),
    "/threads/{thread_id}/runs/{run_id}/join": _of_run(
        get=_operation("joinRun", "Wait for a run to end", _json(ref("RecordedRun")))
    ),
    "/threads/{thread_id}/runs/{run_id}/state": _of_run(
        get=_operation(
            "getRunState", "Read the state that a run left", _json(object_of(["values"], values={}))
        )
    ),
    "/threads/{thread_id}/runs/{run_id}/subagents": _of_run(
        get=_operation(
            "listRunSubagents",
            "List the messages of a run's subagents",
            _json(object_of(["subagents"], subagents={"type": "array", "items": OBJECT})),
        )
    ),
    "/threads/{thread_id}/runs/{run_id}/cancel": _of_run(
        post=_operation("cancelBackgroundRun", "Stop a run, by its id", _json(ref("RunReceipt")))
    ),
    "/threads/{thread_id}/resume": _of_thread(
        post=_starting_a_run(
            _operation(
                "resumeRun", "Answer every pending interrupt and stream the rest", _EVENTS, ref("Resume")
            )
        )
    ),
    "/threads/{thread_id}/cancel": _of_thread(
        post=_operation(
            "cancelRun",
            "Stop the run",
            _json(object_of(["thread_id", "status"], thread_id=TEXT, status=STATUS)),
        )
    ),
}


def render_openapi(app: ir.App) -> bytes:
    # Only what the document shows is passed on, so that it is reused after most edits.
    routes = [
        ir.Route(
            route.id,
            route.file,
            ir.Entry(route.entry.kind, route.entry.description, input=route.entry.input),
            route.params,
            state=route.state,
        )
        for route in app.routes
    ]
    return reuse(("openapi", app.project.name, routes), lambda: _render(app.project.name, routes))


def _render(title: str, routes: list[ir.Route]) -> bytes:
    runs: dict[str, Any] = {}
    for route in routes:
        name = f"Run_{slug(route)}"
        name += f".{len(runs)}" if name in runs else ""
        runs[name] = object_of(["route"], route={"const": route.key}, input=_input(route, name))
        if route.entry.description:
            runs[name]["description"] = route.entry.description
    document = {
        "x-generated": HEADER,
        "openapi": "3.1.0",
        "info": {"title": title, "version": __version__},
        "security": [{}, {"apiKey": []}],  # the API key, or a token for `auth`
        "paths": PATHS,
        "components": {
            "securitySchemes": {"apiKey": {"type": "http", "scheme": "bearer"}},
            "schemas": {**SCHEMAS, "Run": {"oneOf": [*map(ref, runs)]}, **runs},
        },
    }
    return json_file(json.dumps(document, indent=2))


def _input(route: ir.Route, name: str) -> dict[str, Any]:
    declared = route.entry.input or (route.state.schema if route.state else None)
    # A recursive schema's references must now start at the document's root.
    here = f"#/components/schemas/{name}/properties/input/$defs/"
    schema = json.loads(declared.json.replace('"$ref": "#/$defs/', f'"$ref": "{here}')) if declared else {}
    properties, required = schema.get("properties", {}), schema.get("required", [])
    if route.entry.kind == "agent":
        properties["messages"] = {"type": "array", "items": ref("InputMessage")}
        required = []  # the thread may hold them already
    for param in route.params:
        properties.setdefault(param.name, _PARAMS[param.kind])
        if param.kind != "optional_rest" and param.name not in required:
            required.append(param.name)
    if properties:
        schema |= {"type": "object", "properties": properties, "required": required}
    return schema
