"""Calls a server that is already up, for `b4c run --url` and `b4c threads tail`."""

import json
import ssl
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import click
import httpx

from b4c.errors import EnvironmentFault
from b4run.client import Client, ClientError, PendingApproval
from b4run.commands.asking import NoAnswer, approvers, ask_at_terminal, has_terminal, how_to_answer

from .processes import client_environment
from .terminal import complain, printable, say
from .transcript import Transcript

_PAGE = 1000


@contextmanager
def connect(
    url: str, env_file: str | None = None, headers: Mapping[str, str] | None = None
) -> Iterator[Client]:
    key = client_environment(env_file).get("B4_API_KEY")
    with ExitStack() as stack:
        try:
            # The system's certificates, where a company's own are, and not only those that httpx brings.
            http = stack.enter_context(httpx.Client(verify=ssl.create_default_context()))
            client = Client(url, api_key=key, headers=headers, http=http)
        except (ValueError, ImportError) as error:  # the second is for a SOCKS proxy in the environment
            raise EnvironmentFault(f"cannot call the server: {error}") from None
        yield client


def fault(url: str, error: ClientError) -> EnvironmentFault:
    text = f"{url} answered {error.status}: {error}" if error.status else str(error)
    if error.status == 401:
        text += (
            " The key comes from B4_API_KEY in the shell or in --env-file, and a user's token from --header."
        )
    return EnvironmentFault(printable(text))


def run_remotely(
    url: str,
    key: str,
    thread: str | None,
    env_file: str | None,
    headers: Mapping[str, str],
    input: str,
    answers: Mapping[str, Any] | None,
    message: str | None,
) -> None:
    """With `answers`, even none, the thread's paused run goes on. With `message`, the output is text."""
    thread = thread or str(uuid.uuid4())
    try:
        with connect(url, env_file, headers) as client:
            if answers is None:
                output = client.wait(thread, key, json.loads(input) if input else None)
            else:
                output = _resume(client, key, thread, answers)
            output = _ask(client, key, thread, output)
    except ClientError as error:
        if error.kind is None:  # no b4c server said so
            raise fault(url, error) from None
        complain(printable(str(error)))
        raise click.exceptions.Exit(1) from None
    if message is None:
        say(json.dumps(output, indent=2, ensure_ascii=False))
    else:
        Transcript().show_turn(output, message)
    if prompts := _prompts(output):
        say(how_to_answer(prompts, key, thread, ["--url", url]), err=True)


def _prompts(output: Any) -> Sequence[Mapping[str, Any]]:
    return output.get("__interrupt__") or () if isinstance(output, dict) else ()


def _resume(client: Client, key: str, thread: str, answers: Mapping[str, Any]) -> Any:
    prompts = _waiting(client, thread)
    if not prompts or not answers.keys() <= {each["interruptId"] for each in prompts}:
        which = "no prompt with this id" if answers else "no prompt"
        raise ClientError(f"The thread has {which} that waits for you.", kind="request_error")
    return _send(client, key, thread, prompts, answers)


def _ask(client: Client, key: str, thread: str, output: Any) -> Any:
    while has_terminal() and (prompts := _prompts(output)):
        listed, answers = _inbox(client, thread), {}
        with suppress(NoAnswer):
            for each in prompts:
                if known := listed.get(id := each["interruptId"]):
                    answers[id] = ask_at_terminal(each["value"], known["detail"].get("input"))
                elif not approvers(each["value"]):
                    answers[id] = ask_at_terminal(each["value"])
        if not answers:
            break
        try:
            output = _send(client, key, thread, prompts, answers)
        except ClientError as error:
            if error.reason != "invalid_request":
                raise
            say(printable(str(error)), err=True)
            output = {**output, "__interrupt__": _waiting(client, thread)}
            continue
        if len(answers) < len(prompts):
            break
    return output


def _send(
    client: Client, key: str, thread: str, prompts: Sequence[Mapping[str, Any]], answers: Mapping[str, Any]
) -> Any:
    """The run's output, if these are all the answers and the caller may see it."""
    left = [each for each in prompts if each["interruptId"] not in answers]
    try:
        if not left:
            return client.resume(thread, key, answers)
    except ClientError as error:  # the inbox takes an approver's answers without a right to the thread
        if error.status not in (403, 404) or not all(approvers(each["value"]) for each in prompts):
            raise
    for id, payload in answers.items():
        client.answer(id, payload)
    return {"thread_id": thread, **({"__interrupt__": left} if left else {})}


def _waiting(client: Client, thread: str) -> Sequence[Mapping[str, Any]]:
    """An approver may have no right to the thread. Their prompts are then from the inbox."""
    try:
        return client.pending_interrupts(thread)
    except ClientError:
        if not (listed := _inbox(client, thread)):
            raise
    return [_as_prompt(each) for each in listed.values()]


def _as_prompt(approval: PendingApproval) -> dict[str, Any]:
    detail = {name: each for name, each in approval["detail"].items() if name != "input"}
    value = {"type": "permission-request", "kind": approval["kind"], "detail": detail}
    return {"interruptId": approval["interruptId"], "value": value}


def _inbox(client: Client, thread: str) -> dict[str, PendingApproval]:
    """The thread's prompts that the caller may answer. Empty if the server lists none for them."""
    found: list[PendingApproval] = []
    with suppress(ClientError):
        while page := client.approvals(limit=_PAGE, offset=len(found)):
            found += page
            if len(page) < _PAGE:
                break
    return {each["interruptId"]: each for each in found if each["thread_id"] == thread}
