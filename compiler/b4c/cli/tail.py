"""`b4c threads tail`: reads a thread's stream from a server."""

import json
from collections.abc import Mapping

import click

from b4run.client import ClientError

from .remote import connect, fault
from .terminal import complain, printable
from .transcript import Transcript


def follow(url: str, thread: str, headers: Mapping[str, str], as_json: bool) -> None:
    transcript = Transcript()
    try:
        with connect(url, headers=headers) as client:
            for event in client.reattach(thread):
                if as_json:
                    click.echo(json.dumps(event))
                else:
                    transcript.show(event["event"], event["data"])
    except ClientError as error:
        transcript.end_line()
        if error.reason not in ("stream_broken", "detached"):
            raise fault(url, error) from None
        complain(f"{printable(str(error))} Run the command again to catch up.")
        raise click.exceptions.Exit(1) from None
