"""A2A's methods, for one request."""

import asyncio
import contextlib
import json
import uuid
from collections.abc import AsyncGenerator, Iterator
from typing import Any, NoReturn

from a2a import types
from a2a.server.events import Event
from a2a.server.request_handlers.request_handler import RequestHandler
from a2a.types import TaskState
from a2a.utils import errors
from a2a.utils.proto_utils import validate_proto_required_fields
from a2a.utils.task import apply_history_length, validate_history_length, validate_page_size
from starlette.requests import Request

from ...errors import RequestError, StoreError, describe
from ...routes import Program
from ...routes.exposed import Schema
from ...routes.scope import RunLabels
from ...runs import Run, Runner, Viewer, refusals
from ...runs.files import ThreadFiles
from ...runs.planning import Options
from ...stores.files import FileTable
from ...stores.runs import RunQuery
from ...support.logs import log
from ..access.runs import RunAccess
from ..access.sign_in import signed_in_again
from ..access.thread_policy import Ask
from ..access.threads import Access
from ..responses import GateRefusal
from . import inbound
from .card import public_url
from .outbound import ANSWER, file_artifacts, shown_task
from .tasks import ENDED, MESSAGE_ID, RecordedTask, find_task

_POLL_SECONDS = 0.25
_DEFAULT_PAGE = 50
_MAX_MESSAGE_ID = 256
_CODES = {
    400: errors.InvalidParamsError,
    404: errors.TaskNotFoundError,
    409: errors.UnsupportedOperationError,
}


class TaskHandler(RequestHandler):
    def __init__(
        self,
        request: Request,
        access: Access,
        runner: Runner,
        program: Program,
        input_schema: Schema | None,
        outlives_requests: bool,
    ) -> None:
        self.run_id: str | None = None  # of the run that the request started
        self.refusal: Exception | None = None  # one that A2A leaves to HTTP's own statuses
        self._request, self._access, self._runner = request, access, runner
        self._runs = RunAccess(access, runner)
        self._route, self._input_schema = program.route, input_schema
        self._outlives_requests = outlives_requests  # a function host may freeze the process between them
        self._hides_errors = True

    async def on_message_send(self, params: types.SendMessageRequest, context: object) -> types.Task:
        with self._translating_errors():
            thread_id, task_id, run = await self._send(params, "run.wait")
            if run and not (params.configuration.return_immediately and self._outlives_requests):
                await run.result()
            task = await self._show(await find_task(self._runner, thread_id, task_id))
            return apply_history_length(task, params.configuration)

    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: object
    ) -> AsyncGenerator[Event]:
        with self._translating_errors():
            thread_id, task_id, run = await self._send(params, "run.stream")
            streamed = ""
            with contextlib.closing(run.watch()) if run else contextlib.nullcontext() as viewer:
                working = types.TaskStatus(state=TaskState.TASK_STATE_WORKING)
                yield types.Task(id=task_id, context_id=thread_id, status=working)
                if run and viewer:
                    async for text, appends in _pieces(viewer):
                        streamed = streamed + text if appends else text
                        artifact = types.Artifact(
                            artifact_id=ANSWER, name=ANSWER, parts=[types.Part(text=text)]
                        )
                        yield types.TaskArtifactUpdateEvent(
                            task_id=task_id, context_id=thread_id, artifact=artifact, append=appends
                        )
                    await run.result()  # a viewer that falls behind is detached before the end
            task = await self._show(await find_task(self._runner, thread_id, task_id))
            for event in _updates(task, streamed):
                yield event

    async def on_get_task(self, params: types.GetTaskRequest, context: object) -> types.Task:
        with self._translating_errors():
            validate_history_length(params)
            return apply_history_length(await self._show(await self._read(params.id)), params)

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: object
    ) -> AsyncGenerator[Event]:
        """It watches the store, since the task's runs can be on any replica."""
        with self._translating_errors():
            task = await self._read(params.id)
            if task.state in ENDED:
                raise errors.UnsupportedOperationError("The task has ended. Read it with GetTask.")
            yield (shown := await self._show(task))
            while task.state not in ENDED:
                await asyncio.sleep(_POLL_SECONDS)
                thread = await self._runner.find(task.thread.thread_id)
                if thread and thread.revision == task.thread.revision:
                    if self._runner.draining and not self._runner.live_run(thread.thread_id):
                        raise refusals.shutting_down()
                    if task.state != TaskState.TASK_STATE_SUBMITTED and thread.status == task.thread.status:
                        continue
                self._request = await signed_in_again(self._request)
                task = await self._read(params.id)
                before, shown = shown, await self._show(task)
                for event in _updates(shown) if shown.status != before.status else ():
                    yield event

    async def on_cancel_task(self, params: types.CancelTaskRequest, context: object) -> types.Task:
        with self._translating_errors():
            task = await self._read(params.id)
            thread_id, last = task.thread.thread_id, task.runs[-1]
            if task.state in ENDED and task.state != TaskState.TASK_STATE_CANCELED:
                raise errors.TaskNotCancelableError("The task has ended.")
            try:
                if not last.has_ended:
                    await self._runs.cancel(self._request, thread_id, last.run_id)
                elif task.state not in ENDED:
                    await self._withdraw(task)
            except RequestError as error:
                if error.status != 409:
                    raise
                raise errors.TaskNotCancelableError(str(error)) from None
            return await self._show(await find_task(self._runner, thread_id, task.id))

    async def on_list_tasks(self, params: types.ListTasksRequest, context: object) -> types.ListTasksResponse:
        with self._translating_errors():
            size, token = (
                params.page_size if params.HasField("page_size") else _DEFAULT_PAGE,
                params.page_token,
            )
            validate_page_size(size)
            validate_history_length(params)
            if token and not (token.isdecimal() and len(token) < 20 and int(token) < 2**63):
                raise errors.InvalidParamsError("`pageToken` must be the `nextPageToken` of an earlier page.")
            listed = types.ListTasksResponse(page_size=size)
            thread = await self._runner.find(params.context_id) if params.context_id else None
            if params.context_id and not thread:
                return listed
            query = RunQuery(thread=thread, route=self._route.key, before=int(token) if token else None)
            page = await self._runs.search(self._request, query, size)
            for run in page.runs:
                with contextlib.suppress(errors.TaskNotFoundError):  # the run continues an earlier task
                    task = await self._read(run.record.run_id)
                    if params.status in (TaskState.TASK_STATE_UNSPECIFIED, task.state):
                        shown, since = await self._show(task), params.status_timestamp_after
                        if not params.include_artifacts:
                            shown.ClearField("artifacts")
                        if shown.status.timestamp.ToNanoseconds() >= since.ToNanoseconds():
                            listed.tasks.append(apply_history_length(shown, params))
            listed.tasks.sort(key=lambda each: each.status.timestamp.ToNanoseconds(), reverse=True)
            listed.total_size = len(listed.tasks)
            listed.next_page_token = "" if page.before is None else str(page.before)
            return listed

    async def on_get_extended_agent_card(self, params: object, context: object) -> NoReturn:
        raise errors.UnsupportedOperationError("This agent has no extended card.")

    async def _refuse_push(self, params: Any, context: Any) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _refuse_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _refuse_push

    async def _send(self, params: types.SendMessageRequest, operation: str) -> tuple[str, str, Run | None]:
        """The thread's id, the task's, and the run. There is none for a message that was taken before."""
        validate_proto_required_fields(params)
        validate_history_length(params.configuration)
        message = params.message
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        if message.role != types.Role.ROLE_USER or len(message.message_id) > _MAX_MESSAGE_ID:
            why = f"A message needs the role ROLE_USER, and an id of at most {_MAX_MESSAGE_ID} characters."
            raise errors.InvalidParamsError(why)
        options = Options(labels=RunLabels(metadata={MESSAGE_ID: message.message_id}))
        if message.task_id:
            task = await self._read(message.task_id)
            run = await self._answer(task, message, options)
            self.run_id = run.id if run else None
            return task.thread.thread_id, task.id, run
        thread_id, key = message.context_id or str(uuid.uuid4()), self._route.key
        refusals.check_thread_id(thread_id)
        input = inbound.route_input(params, self._route, self._input_schema, {})
        if self._runner.is_full:  # before a flood can queue for the store
            raise refusals.overloaded()
        thread, caller, is_new = await self._access.authorize_run(
            self._request, operation, thread_id, key, input, creates=True
        )
        await self._access.require_no_queue(thread, is_new)
        self._hides_errors = caller.principal is not None
        async with contextlib.AsyncExitStack() as undo:
            has_files = any(each.HasField("raw") for each in message.parts)
            if has_files and self._route.kind == "agent" and _keeps_files(await self._runner.store()):
                await self._runner.check(thread, key, input, caller)  # before anything is stored
                if is_new and not await (await self._runner.store()).save(thread, replacing=None):
                    raise refusals.busy()
                stored, is_new = await self._store_files(thread_id, message, undo, is_new), False
                input = inbound.route_input(params, self._route, self._input_schema, stored)
            run = await self._runner.start(thread, key, input, caller, is_new, {}, options)
            undo.pop_all()
        self.run_id = run.id
        return thread_id, run.id, run

    async def _store_files(
        self, thread_id: str, message: types.Message, undo: contextlib.AsyncExitStack, is_new: bool
    ) -> dict[int, str]:
        """Their names, by the positions of their parts."""
        thread, _ = await self._access.authorize_update(Ask(self._request, "thread.files.put"), thread_id)
        files = ThreadFiles(await self._runner.store(), thread)
        stored: dict[int, str] = {}
        for at, part in enumerate(message.parts):
            if part.HasField("raw"):
                name = inbound.file_name(part)
                # In a thread that this request did not make, another may be writing the same name now.
                if not is_new or name in stored.values():
                    name = inbound.unique_name(name)
                stored[at] = name
                await files.write(name, part.raw, part.media_type)
                undo.push_async_callback(files.delete, name)
        return stored

    async def _answer(self, task: RecordedTask, message: types.Message, options: Options) -> Run | None:
        request, thread_id = self._request, task.thread.thread_id
        if message.context_id not in ("", thread_id):
            raise errors.InvalidParamsError("The task belongs to another context.")
        # A retry must not answer the task's next prompt, which its sender has not seen.
        if any(each.metadata.get(MESSAGE_ID) == message.message_id for each in task.runs[1:]):
            return None
        if task.state != TaskState.TASK_STATE_INPUT_REQUIRED:
            raise errors.UnsupportedOperationError(
                "The task waits for no input. To go on, send a message with its `contextId` and no `taskId`."
            )
        if not task.thread.interrupts:  # it stopped at a graph's breakpoint
            return await self._access.start(
                request, "run.stream", thread_id, self._route.key, None, None, options, creates=False
            )
        thread, caller = await self._access.authorize_resume(request, "run.resume", thread_id)
        if thread.revision != task.thread.revision:
            raise refusals.resuming()
        return await self._runner.resume(
            thread, inbound.answers(message, thread.waiting), caller, {}, options
        )

    async def _withdraw(self, task: RecordedTask) -> None:
        ask = Ask(self._request, "thread.cancel")
        thread, caller = await self._access.authorize_update(ask, task.thread.thread_id)
        if thread.revision != task.thread.revision or thread.status == "busy":
            raise refusals.resuming()
        if not (thread.interrupts or thread.is_answered):
            raise errors.TaskNotCancelableError("A task that stopped at a breakpoint cannot be cancelled.")
        await self._runner.withdraw_prompts(thread, caller)

    async def _read(self, task_id: str) -> RecordedTask:
        """A task that the caller may not read answers as one that does not exist."""
        if not task_id:
            raise errors.InvalidParamsError("The task's id is missing.")
        try:
            run = await self._runs.get_by_id(self._request, task_id)
        except RequestError as error:
            if error.status != 404:
                raise
            raise errors.TaskNotFoundError from None
        if run.record.route != self._route.key:
            raise errors.TaskNotFoundError
        self._hides_errors = run.hides_errors
        return await find_task(self._runner, run.record.thread_id, task_id)

    async def _show(self, task: RecordedTask) -> types.Task:
        is_operator = self._access.gates.signed_in(self._request).is_operator
        is_customers = isinstance(task.runs[-1].owner, str) and not is_operator
        shown = await shown_task(self._runner, task, self._hides_errors or is_customers)
        if task.state == TaskState.TASK_STATE_COMPLETED and _keeps_files(store := await self._runner.store()):
            base = public_url(self._request).rpartition("/a2a/")[0]
            written = file_artifacts(task, await ThreadFiles(store, task.thread).list(), base)
            ask = Ask(self._request, "thread.files.list")
            if written and await self._access.is_authorized(ask, "read", task.thread):
                shown.artifacts.extend(written)
        return shown

    @contextlib.contextmanager
    def _translating_errors(self) -> Iterator[None]:
        """The SDK would send any exception's text to the client."""
        try:
            yield
        except errors.A2AError:
            raise
        except RequestError as error:
            if error.status not in _CODES:
                self.refusal = error
            kind = _CODES.get(error.status, errors.InternalError)
            raise kind(str(error), {"code": error.reason}) from None
        except GateRefusal as refusal:
            self.refusal = refusal
            raise errors.InvalidRequestError("The request was refused.") from None
        except Exception as error:
            self.refusal = error if isinstance(error, StoreError) else None  # a 503, to be tried again
            log.error("An A2A request to %s failed: %s", self._route.key, describe(error), exc_info=error)
            raise errors.InternalError("The request failed. The server's log has the details.") from None


def _keeps_files(store: object) -> bool:
    return isinstance(getattr(store, "files", None), FileTable)


async def _pieces(viewer: Viewer) -> AsyncGenerator[tuple[str, bool]]:
    """The model's text, and whether each piece adds to the last. A new message replaces the one before."""
    appends = False
    while (events := await viewer.take(None)) is not None:
        for name, data in events:
            if name == "chunk":
                yield json.loads(data), appends
                appends = True
            elif name in ("message_end", "tool_call"):
                appends = False


def _updates(task: types.Task, streamed: str = "") -> Iterator[Event]:
    """What brings a stream up to date with the task."""
    for artifact in task.artifacts:
        update = types.TaskArtifactUpdateEvent(
            task_id=task.id, context_id=task.context_id, artifact=artifact, last_chunk=True
        )
        if artifact.artifact_id == ANSWER and artifact.parts[0].text == streamed:
            update.append, update.artifact.parts[0].text = True, ""
        yield update
    yield types.TaskStatusUpdateEvent(task_id=task.id, context_id=task.context_id, status=task.status)
