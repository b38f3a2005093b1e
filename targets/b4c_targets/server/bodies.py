"""The schemas in `openapi.json` that are the same for every app."""

from typing import Any

Json = dict[str, Any]
TEXT, OBJECT, _TIME = {"type": "string"}, {"type": "object"}, {"type": "string", "format": "date-time"}
STATUS = {"enum": ["idle", "busy", "interrupted"]}
RUN_STATUS = {"enum": ["pending", "running", "success", "error", "interrupted"]}
_WHOLE, _OR_NULL = {"type": "integer"}, {"type": ["string", "null"]}
_DURATION = {"type": ["integer", "null"]}
_USAGE: Json = {"input_tokens": _WHOLE, "output_tokens": _WHOLE, "cost_usd": {"type": ["number", "null"]}}
_RECEIPT: Json = {"run_id": TEXT, "thread_id": TEXT, "status": RUN_STATUS}


def ref(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def object_of(required: list[str], /, **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": required}


def _all_of(**properties: Json) -> Json:
    return object_of([*properties], **properties)


def _with_optional(schema: Json, **properties: Json) -> Json:
    return schema | {"properties": schema["properties"] | properties}


SCHEMAS = {
    "Error": object_of(
        ["error"],
        error=object_of(
            ["kind", "message"],
            kind={"enum": ["request_error", "execution_error"]},
            message=TEXT,
            code=TEXT,
            details=OBJECT,
        ),
    ),
    "InputMessage": {
        "anyOf": [
            object_of(["role", "content"], role=TEXT, content={"type": ["string", "array"]}),
            object_of(
                ["lc", "id", "kwargs"], lc={"const": 1}, id={"type": "array", "items": TEXT}, kwargs=OBJECT
            ),
        ]
    },
    "OutputMessages": {
        "enum": ["all", "new"],
        "default": "all",
        "description": "With `new`, the output's `messages` has only those that the run added or changed, "
        "and `__removed__` lists the ids of those that it removed or moved",
    },
    "Resume": object_of(
        ["route", "resume"],
        route=TEXT,
        messages=ref("OutputMessages"),
        resume={
            "type": "array",
            "items": object_of(
                ["interruptId", "status"],
                interruptId=TEXT,
                status={"enum": ["resolved", "cancelled"]},
                payload={},
            ),
        },
    ),
    "Thread": object_of(
        ["thread_id", "created_at", "updated_at", "metadata", "status", "failed"],
        thread_id=TEXT,
        created_at=_TIME,
        updated_at=_TIME,
        metadata=OBJECT,
        status=STATUS,
        failed={"type": "boolean"},
    ),
    "ThreadFile": _all_of(name=TEXT, size=_WHOLE, content_type=TEXT, updated_at=_TIME),
    "Memory": object_of(
        ["id", "kind", "namespace", "content", "data", "source", "confidence", "tags", "status"],
        id=TEXT,
        kind={"enum": ["semantic", "episodic", "procedural", "reflection"]},
        namespace=TEXT,
        content=TEXT,
        data=OBJECT,
        source=object_of(["type", "id"], type=TEXT, id=TEXT),
        confidence={"type": "number"},
        tags={"type": "array", "items": TEXT},
        status={"enum": ["candidate", "active", "superseded"]},
        supersedes={"type": "array", "items": TEXT},
        **dict.fromkeys(("createdAt", "updatedAt", "effectiveAt", "expiresAt"), _TIME),
    ),
    "RunReceipt": object_of([*_RECEIPT], **_RECEIPT),
    "RecordedRun": _with_optional(
        _all_of(
            **_RECEIPT,
            route=TEXT,
            owner={"type": ["string", "object", "null"]},
            outcome={"enum": ["ok", "paused", "failed", "cancelled", None]},
            background={"type": "boolean"},
            created_at=_TIME,
            updated_at=_TIME,
            duration_ms=_DURATION,
            error=_OR_NULL,
            usage=_all_of(**_USAGE),
        ),
        steps={"type": "array", "items": ref("Step")},
        input={},
        output={},
    ),
    "Step": _with_optional(
        _all_of(
            id=TEXT,
            parent=_OR_NULL,
            kind={"enum": ["model", "tool", "subagent", "node"]},
            name=TEXT,
            started_at=_TIME,
            duration_ms=_DURATION,
            status={"enum": ["running", "success", "error", "interrupted", "denied"]},
            error=_OR_NULL,
            attempts=_WHOLE,
            usage=_all_of(**_USAGE) | {"type": ["object", "null"]},
        ),
        message_id=_OR_NULL,
        tool_call_id=_OR_NULL,
    ),
    "UsageRow": _with_optional(
        _all_of(key=_OR_NULL, runs=_WHOLE, **_USAGE), known_cost_usd={"type": "number"}, failed=_WHOLE
    ),
    "ThreadState": object_of(["values", "next"], values={}, next={"type": "array", "items": TEXT}),
}
