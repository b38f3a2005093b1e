"""`b4c threads tail`: reads a thread's stream from a server."""

import json
from collections.abc import Mapping
from contextlib import suppress

import click

from b4run.client import Client, ClientError

from .remote import connect, fault
from .terminal import complain, printable
from .transcript import Transcript


def follow(url: str, thread: str, headers: Mapping[str, str], as_json: bool, env_file: str | None) -> None:
    transcript = Transcript()
    try:
        with connect(url, env_file, headers) as client:
            is_live = False
            try:
                for event in client.reattach(thread):
                    is_live |= event["event"] == "state" and event["data"]["live"]
                    if as_json:
                        click.echo(json.dumps(event))
                    else:
                        transcript.show(event["event"], event["data"])
            finally:  # also if there is no state, because the thread's first run could not start
                if not (is_live or as_json):
                    _show_failure(client, thread, transcript)
    except ClientError as error:
        transcript.end_line()
        if error.reason not in ("stream_broken", "detached"):
            raise fault(url, error) from None
        complain(f"{printable(str(error))} Run the command again to catch up.")
        raise click.exceptions.Exit(1) from None


def _show_failure(client: Client, thread: str, transcript: Transcript) -> None:
    with suppress(ClientError):  # a caller can have the right to attach, and not that to read the runs
        for run in client.list_runs(thread, limit=1):
            if run["status"] == "error":
                transcript.show("failed", f"{run['error']} (b4c runs {run['run_id']})")
