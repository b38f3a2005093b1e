"""The schemas in `openapi.json` that are the same for every app."""

from typing import Any

Json = dict[str, Any]
TEXT, OBJECT, _TIME = {"type": "string"}, {"type": "object"}, {"type": "string", "format": "date-time"}
STATUS = {"enum": ["idle", "busy", "interrupted"]}
RUN_STATUS = {"enum": ["pending", "running", "success", "error", "interrupted"]}
_RECEIPT: Json = {"run_id": TEXT, "thread_id": TEXT, "status": RUN_STATUS}


def ref(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def object_of(required: list[str], /, **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": required}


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
    "Resume": object_of(
        ["route", "resume"],
        route=TEXT,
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
    "BackgroundRun": object_of(
        [*_RECEIPT, "route", "created_at", "updated_at", "output", "error"],
        **_RECEIPT,
        route=TEXT,
        created_at=_TIME,
        updated_at=_TIME,
        output={},
        error={"type": ["string", "null"]},
    ),
    "ThreadState": object_of(["values", "next"], values={}, next={"type": "array", "items": TEXT}),
}
