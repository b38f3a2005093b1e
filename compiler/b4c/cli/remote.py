"""`b4c run --url`: one run on a server that is already up."""

import http.client
import json
import urllib.error
import urllib.parse
import urllib.request
import uuid

import click

from b4c.errors import EnvironmentFault

from .terminal import complain, printable, say


def run_remotely(url: str, key: str, thread: str | None, input: str) -> None:
    if not url.lower().startswith(("http://", "https://")):
        raise EnvironmentFault(f"--url must start with http:// or https://, but is {url!r}")
    body = {"route": key} | ({"input": json.loads(input)} if input else {})
    path = f"/threads/{urllib.parse.quote(thread or str(uuid.uuid4()), safe='')}/runs/wait"
    try:
        request = urllib.request.Request(url.rstrip("/") + path, json.dumps(body).encode())
        request.add_header("content-type", "application/json")
        with urllib.request.urlopen(request) as response:
            say(json.dumps(json.load(response), indent=2, ensure_ascii=False))
    except urllib.error.HTTPError as refusal:
        try:
            message = json.load(refusal)["error"]["message"]
        except (ValueError, KeyError, TypeError):
            raise EnvironmentFault(f"{url} answered {refusal.code}, and not as a b4c server does") from None
        complain(printable(str(message)))
        raise click.exceptions.Exit(1) from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise EnvironmentFault(
            f"no answer from a server at {url}: {getattr(error, 'reason', error)}"
        ) from None
