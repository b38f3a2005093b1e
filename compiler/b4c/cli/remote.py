"""`b4c run --url`: one run on a server that is already up."""

import http.client
import json
import os
import urllib.error
import urllib.parse
import urllib.request
import uuid
from typing import Any, NoReturn

import click

from b4c.errors import EnvironmentFault
from b4run.asking import NOT_ASKED, ask_at_terminal

from .terminal import complain, printable, say


def run_remotely(url: str, key: str, thread: str | None, input: str) -> None:
    if not url.lower().startswith(("http://", "https://")):
        raise EnvironmentFault(f"--url must start with http:// or https://, but is {url!r}")
    thread = thread or str(uuid.uuid4())
    path = f"/threads/{urllib.parse.quote(thread, safe='')}"
    output = _post(url, f"{path}/runs/wait", {"route": key} | ({"input": json.loads(input)} if input else {}))
    while isinstance(output, dict) and (prompts := output.get("__interrupt__")):
        if not (answers := ask_at_terminal(prompts)):
            say(f"{NOT_ASKED} Its thread is {thread}.", err=True)
            break
        resume = [{"interruptId": id, "status": "resolved", "payload": payload} for id, payload in answers]
        output = _post(url, f"{path}/resume", {"route": key, "resume": resume})["output"]
        if isinstance(output, dict) and output.keys() in ({"error"}, {"cancelled"}):
            _fail(output.get("error", "The run was cancelled."))
    say(json.dumps(output, indent=2, ensure_ascii=False))


def _post(url: str, path: str, body: object) -> Any:
    """The JSON answer, or the data of a stream's last event."""
    try:
        request = urllib.request.Request(url.rstrip("/") + path, json.dumps(body).encode())
        request.add_header("content-type", "application/json")
        if key := os.environ.get("B4_API_KEY"):
            request.add_unredirected_header("authorization", f"Bearer {key.strip()}")
        with urllib.request.urlopen(request) as response:
            return json.loads(response.read().rpartition(b"event: done\ndata: ")[2])
    except urllib.error.HTTPError as refusal:
        try:
            message = json.load(refusal)["error"]["message"]
        except (ValueError, KeyError, TypeError):
            raise EnvironmentFault(f"{url} answered {refusal.code} {refusal.reason}") from None
        _fail(message)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise EnvironmentFault(
            f"no answer from a server at {url}: {getattr(error, 'reason', error)}"
        ) from None


def _fail(message: object) -> NoReturn:
    complain(printable(str(message)))
    raise click.exceptions.Exit(1)
