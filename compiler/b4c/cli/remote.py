"""Calls a server that is already up, for `b4c run --url` and `b4c threads tail`."""

import json
import ssl
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import click
import httpx

from b4c.errors import EnvironmentFault
from b4run.asking import NOT_ASKED, ask_at_terminal
from b4run.client import Client, ClientError

from .processes import client_environment
from .terminal import complain, printable, say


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
    return EnvironmentFault(
        printable(f"{url} answered {error.status}: {error}" if error.status else str(error))
    )


def run_remotely(url: str, key: str, thread: str | None, env_file: str | None, input: str) -> None:
    try:
        with connect(url, env_file) as client:
            output = _run(client, key, thread or str(uuid.uuid4()), json.loads(input) if input else None)
    except ClientError as error:
        if error.kind is None:  # no b4c server said so
            raise fault(url, error) from None
        complain(printable(str(error)))
        raise click.exceptions.Exit(1) from None
    say(json.dumps(output, indent=2, ensure_ascii=False))


def _run(client: Client, key: str, thread: str, input: Any) -> Any:
    output = client.wait(thread, key, input)
    while isinstance(output, dict) and (prompts := output.get("__interrupt__")):
        if not (answers := ask_at_terminal(prompts)):
            say(f"{NOT_ASKED} Its thread is {thread}.", err=True)
            break
        output = client.resume(thread, key, dict(answers))
    return output
