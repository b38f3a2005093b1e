"""`b4c runs` and `b4c usage`, from the app's store or from a server."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import click

from b4c.errors import EnvironmentFault

from . import options

_SECONDS = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def _as_instant(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    from datetime import UTC, datetime, timedelta

    from b4run.support.times import instant, read_instant

    if text is None:
        return None
    try:
        if age := re.fullmatch(r"(\d+)([mhdw])", text):
            text = instant(datetime.now(UTC) - timedelta(seconds=int(age[1]) * _SECONDS[age[2]]))
        return instant(read_instant(text))
    except (ValueError, OverflowError):
        raise click.BadParameter("give an age such as 30m, 12h, 7d or 2w, or an ISO 8601 date") from None


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    since = click.option(
        "--since", metavar="WHEN", callback=_as_instant, help="An age such as 7d, or a date or time in UTC."
    )
    url = click.option("--url", help="Ask this server, and not the app's store.")
    for option in (options.cwd, options.env_file, options.as_json, options.headers, url, since):
        command = option(command)
    return command


@click.command()
@click.argument("run_id", required=False)
@click.option(
    "--status",
    type=click.Choice(["pending", "running", "success", "error", "interrupted"]),
    help="Only the runs with this status.",
)
@click.option("--route", metavar="KEY", help="Only this route's, such as /support#agent.")
@click.option("--owner", metavar="ID", help="Only this principal's.")
@click.option("--limit", type=click.IntRange(1, 1000), help="How many to list.  [default: 20]")
@click.option(
    "--cursor", type=click.IntRange(0, 2**63 - 1), metavar="NEXT", help="Go on from an earlier list."
)
@_shared_options
def runs(run_id: str | None, as_json: bool, **given: Any) -> None:
    """List the recorded runs, newest first, or show one with its steps."""
    from . import run_tables
    from .terminal import say, say_json

    names = ("status", "route", "owner", "since", "limit", "cursor")
    filters = {name: value for name in names if (value := given.pop(name)) is not None}
    if run_id is not None and filters:
        raise click.UsageError(f"--{next(iter(filters))} is for a list, so it cannot go with RUN_ID.")
    answer = _ask({"limit": 20, **filters} if run_id is None else {"run_id": run_id}, as_json, **given)
    (say_json if as_json else run_tables.show_runs if run_id is None else run_tables.show_run)(answer)
    if "#" not in filters.get("route", "#") and not answer["runs"]:
        say("--route takes a route's path and its kind, such as /support#agent.", err=True)


@click.command()
@click.option(
    "--by",
    type=click.Choice(["route", "owner", "model", "day"]),
    default="route",
    show_default=True,
    help="What to group the sums by.",
)
@_shared_options
def usage(by: str, since: str | None, as_json: bool, **given: Any) -> None:
    """Sum the runs, tokens and cost, those of deleted threads too."""
    from .run_tables import show_usage
    from .terminal import say_json

    answer = _ask({"by": by, **({"since": since} if since else {})}, as_json, **given)
    say_json(answer) if as_json else show_usage(by, answer["usage"])


def _ask(
    question: Mapping[str, Any],
    as_json: bool,
    url: str | None,
    headers: Mapping[str, str],
    env_file: str | None,
    cwd: str,
) -> Any:
    if url:
        return _ask_server(question, url, headers, env_file)
    if headers:
        raise EnvironmentFault("--header needs --url")
    return _ask_store(question, as_json, env_file, cwd)


def _ask_server(
    question: Mapping[str, Any], url: str, headers: Mapping[str, str], env_file: str | None
) -> Any:
    from b4run.client import ClientError

    from .remote import connect, fault
    from .terminal import complain

    try:
        with connect(url, env_file, headers) as client:
            if "run_id" in question:
                return client.find_run(question["run_id"])
            return {"usage": client.usage(**question)} if "by" in question else client.search_runs(**question)
    except ClientError as error:
        if error.reason != "run_not_found":
            raise fault(url, error) from None
        complain("there is no such run, or the server does not let you read it.")
        raise click.exceptions.Exit(1) from None


def _ask_store(question: Mapping[str, Any], as_json: bool, env_file: str | None, cwd: str) -> Any:
    """The bundle reads it, since only the app's own code knows its store."""
    import json
    import subprocess
    import sys

    from .compiled import Compiled
    from .processes import load_env_file, write_run_bundle

    compiled = Compiled(cwd, ["server"])
    compiled.report(as_json)
    environment = write_run_bundle(compiled, load_env_file(compiled.root, compiled.app, env_file))
    command = [sys.executable, "-P", "-m", "b4run.commands.runs", json.dumps(question)]
    done = subprocess.run(command, cwd=compiled.root, env=environment, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise click.exceptions.Exit(1 if done.returncode == 1 else 2)
    return json.loads(done.stdout)
