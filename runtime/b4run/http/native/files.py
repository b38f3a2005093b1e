"""The endpoints of a thread's files."""

import re
from collections.abc import Iterator
from typing import IO
from urllib.parse import quote

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from ...api.files import FileInfo
from ...errors import RequestError
from ...runs import Runner, refusals
from ...runs.approvals import awaits_approval
from ...runs.files import UNKNOWN_TYPE, ThreadFiles, checked_name, receive, spool
from ...stores import Thread
from ...stores.files import chunks_of
from ..access.thread_policy import Ask
from ..access.threads import Access, has_same_routes
from ..bodies import invalid
from ..responses import json_response

# A page could still load these as its script or its style, although they are attachments.
_ACTIVE_TYPE = re.compile(r"html|[/+]xml|script|css|wasm", re.IGNORECASE)


class FileEndpoints:
    def __init__(self, access: Access, runner: Runner) -> None:
        self._access = access
        self._runner = runner

    def routes(self) -> list[Route]:
        return [
            Route("/threads/{id}/files", self.list_files),
            # As a `path`, a name with a slash gets an error that says what is wrong with it.
            Route("/threads/{id}/files/{name:path}", self.file, methods=["GET", "PUT", "DELETE"]),
        ]

    async def list_files(self, request: Request) -> Response:
        async def load(thread: Thread) -> list[FileInfo]:
            return await (await self._files(thread)).list()

        found = await self._access.read_with(request, "thread.files.list", request.path_params["id"], load)
        return json_response({"files": [each._asdict() for each in found]})

    async def file(self, request: Request) -> Response:
        # An older Starlette drops a line break at the end, which would make it another file's name.
        name = request.path_params["name"] + "\n" * request.scope["path"].endswith("\n")
        if request.method == "PUT":
            return json_response((await self._upload(request, name))._asdict())
        if request.method == "DELETE":
            thread = await self._authorize_update(request, "thread.files.delete")
            await self._require_changeable(thread, name)
            await self._renew(thread)
            await (await self._files(thread)).delete(name)
            return Response(status_code=204)
        return await self._download(request, name)

    async def _upload(self, request: Request, name: str) -> FileInfo:
        thread = await self._authorize_update(request, "thread.files.put")
        content_type, declared = (
            request.headers.get("content-type"),
            request.headers.get("content-length", ""),
        )
        if (content_type or "").lower().startswith("multipart/form-data"):
            raise RequestError(415, "unsupported_media_type", "Send the file itself as the body, not a form.")
        await (await self._files(thread)).check_upload(name, int(declared) if declared.isdecimal() else 0)
        with spool() as content:
            try:
                await receive(request.stream(), content)
            except ClientDisconnect:
                raise invalid("The body was cut short.") from None
            now = await self._runner.find(thread.thread_id)
            if now and not (has_same_routes(thread, now) and now.owner == thread.owner):
                await self._authorize_update(request, "thread.files.put")  # a run came during the upload
            await self._require_changeable(now or thread, name)
            if now and now.created_at == thread.created_at:
                await self._renew(now)
            return await (await self._files(thread)).write_from(name, content, content_type)

    async def _download(self, request: Request, name: str) -> Response:
        content = spool()

        async def load(thread: Thread) -> FileInfo:
            return await (await self._files(thread)).read_into(name, content)

        try:
            info = await self._access.read_with(request, "thread.files.get", request.path_params["id"], load)
        except BaseException:
            content.close()
            raise
        return StreamingResponse(_closing_chunks(content), headers=_attachment_headers(info))

    async def _authorize_update(self, request: Request, operation: str) -> Thread:
        thread, _ = await self._access.authorize_update(Ask(request, operation), request.path_params["id"])
        return thread

    async def _require_changeable(self, thread: Thread, name: str) -> None:
        """A call that waits for an approver may name the file, and must find what it was asked about."""
        if awaits_approval(thread):
            stored = await (await self._files(thread)).list()
            if checked_name(name) in {each.name for each in stored}:
                raise refusals.approval_pending()

    async def _renew(self, thread: Thread) -> None:
        """Before the change, so that retention cannot delete the thread after it has been acknowledged."""
        has_limit = thread.ttl or (self._runner.app.config.server or {}).get("thread_ttl_seconds")
        # A thread that runs or waits for an answer does not expire, and is renewed when it goes on.
        if has_limit and thread.status != "busy" and not (thread.interrupts or thread.is_answered):
            # This fails only if another request has changed or deleted the thread meanwhile.
            await (await self._runner.store()).save(thread.changed(), replacing=thread)

    async def _files(self, thread: Thread) -> ThreadFiles:
        return ThreadFiles(await self._runner.store(), thread)


def _closing_chunks(content: IO[bytes]) -> Iterator[bytes]:
    with content:
        yield from chunks_of(content)


def _attachment_headers(info: FileInfo) -> dict[str, str]:
    plain = re.sub(r"[^A-Za-z0-9 ._()-]", "_", info.name)
    encoded = quote(info.name, safe="")
    return {
        "content-type": UNKNOWN_TYPE if _ACTIVE_TYPE.search(info.content_type) else info.content_type,
        "content-length": str(info.size),
        "content-disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{encoded}",
        "x-content-type-options": "nosniff",
        "content-security-policy": "sandbox; default-src 'none'",
        "cache-control": "no-store",
    }
