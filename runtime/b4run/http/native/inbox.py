"""`/b4/approvals`: the prompts that a caller may answer, across threads."""

from collections.abc import Iterable, Mapping
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...api.store import STAMP
from ...api.thread_index import approver_key, prompt_key
from ...errors import RequestError
from ...routes.answers import reviewed_calls
from ...routes.interrupts import approver_roles, as_raised, is_permission, not_an_approver
from ...runs import Caller, Runner
from ...runs.approvals import kind_of, may_approve
from ...stores import Thread
from ..access.thread_policy import Ask
from ..access.threads import Access
from ..bodies import context_of, invalid, page, read_object
from ..responses import GateRefusal, json_response, run_header
from ..settings import ServerSettings

Prompt = tuple[Thread, Mapping[str, Any]]
_DEFAULT_LIMIT = 1000


class Inbox:
    def __init__(
        self, access: Access, runner: Runner, settings: ServerSettings, outlives_requests: bool
    ) -> None:
        self._access, self._gates, self._runner, self._settings = access, access.gates, runner, settings
        self._outlives_requests = outlives_requests  # a function host may freeze the process between them

    def routes(self) -> list[Route]:
        return [
            Route("/b4/approvals", self.listing),
            Route("/b4/approvals/{id}", self.answer, methods=["POST"]),
            Route("/threads/{id}/approvals", self.answered),
        ]

    async def listing(self, request: Request) -> Response:
        limit, offset = page(request.query_params, _DEFAULT_LIMIT)
        found = [_shown(*each) for each in await self._answerable(request)]
        found.sort(key=lambda each: each["created_at"])
        return json_response({"approvals": found[offset:][:limit]})

    async def answer(self, request: Request) -> Response:
        body, id = await read_object(request, self._settings.max_body_bytes), request.path_params["id"]
        if "payload" not in body or body.keys() - {"payload", "context", "thread_id"}:
            raise invalid('An answer is `{"payload": ...}`, and may have `context` and `thread_id`.')
        thread, record = await self._named(request, id, body.get("thread_id"))
        while True:
            caller = await self._authorize(request, thread, record)
            try:
                run = await self._runner.answer(thread, id, body["payload"], caller, context_of(body))
                break
            except RequestError as error:
                # The thread changed meanwhile. If another of its prompts was answered, this one still waits.
                now = await self._runner.find(thread.thread_id)
                if (
                    error.status != 409
                    or not now
                    or now.revision == thread.revision
                    or record not in now.waiting
                ):
                    raise
                thread = now
        self._runner.stored_answers.watch()
        if run and not self._outlives_requests:
            await run.result()
        return json_response(
            {"interruptId": id, "thread_id": thread.thread_id}, 202, run_header(run.id) if run else None
        )

    async def answered(self, request: Request) -> Response:
        thread = await self._access.read(request, "thread.state", request.path_params["id"])
        return json_response({"approvals": list(thread.approvals)})

    async def _named(self, request: Request, id: str, thread_id: object) -> Prompt:
        def matching(prompts: Iterable[Prompt]) -> list[Prompt]:
            return [
                (thread, record)
                for thread, record in prompts
                if record["interruptId"] == id and thread_id in (None, thread.thread_id)
            ]

        indexed = await (await self._runner.store()).search({prompt_key(id): True}, None, 2, None)
        found = matching((each, record) for each in indexed for record in each.interrupts)
        # A thread that paused under an earlier release has no entry in the index.
        # A thread and its copy have the same tasks, and so can raise prompts with the same id.
        if not indexed or len(indexed) > 1:
            found = matching(await self._answerable(request))
        if len(found) > 1:
            message = "A thread and its copy both wait for this prompt. Name one with `thread_id`."
            raise RequestError(409, "approval_ambiguous", message)
        if not found:
            raise RequestError(404, "approval_not_found", "No prompt with this id waits for an answer.")
        return found[0]

    async def _answerable(self, request: Request) -> list[Prompt]:
        try:
            searches: list[Mapping[str, Any]] = [await self._access.owner_filter(request)]
        except RequestError:  # nothing tells whose the threads are, and the caller has no roles either
            return []
        if searches[0] and (principal := (await self._gates.identify(request)).principal):
            searches += [{approver_key(role): True} for role in principal.roles]
        threads = {
            each.thread_id: each
            for wanted in searches
            async for each in self._access.scan_threads(wanted, "interrupted")
        }
        found = []
        for thread in reversed(threads.values()):
            for record in thread.waiting:
                try:
                    await self._authorize(request, thread, record)
                except (GateRefusal, RequestError):
                    continue
                found.append((thread, record))
        return found

    async def _authorize(self, request: Request, thread: Thread, record: Mapping[str, Any]) -> Caller:
        if not (roles := approver_roles(record["value"])):
            ask = Ask(request, "run.resume", resuming=True)
            return await self._gates.authorize(ask, "update", thread.thread_id, thread)
        # An approver needs no right to the thread, but the middleware still keeps them to their own tenant.
        caller = await self._gates.admit_to_routes(request, thread)
        if not may_approve(thread, roles, caller):
            raise not_an_approver(roles)
        return caller


def _shown(thread: Thread, record: Mapping[str, Any]) -> dict[str, Any]:
    value = as_raised(record)
    if is_permission(value):
        detail = {**value["detail"], "input": value["action_requests"][0]["args"]}
    elif calls := reviewed_calls(value):
        detail = {"toolName": calls[0]["name"], "input": calls[0].get("args"), "value": value}
    else:
        detail = {"value": value}
    return {
        "interruptId": record["interruptId"],
        "thread_id": thread.thread_id,
        "route": thread.route,
        "owner": thread.owner or thread.metadata.get(STAMP),
        "created_at": record.get("created_at", thread.updated_at),
        "kind": kind_of(value),
        "detail": detail,
    }
