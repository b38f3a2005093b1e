"""`b4c memory`. The bundle does the work, since only the app's own code knows its store."""

from collections.abc import Callable
from typing import Any

import click

from . import options

_MOST = 2**31 - 1
_ID = click.argument("id")
_PREFIX = click.option("--namespace", metavar="PREFIX", help="Only the namespaces that start with this.")
_STATUS = click.option(
    "--status",
    type=click.Choice(["candidate", "active", "superseded", "all"]),
    help="Which records.  [default: candidate]",
)
_DISTILL = (
    click.option("--dry-run", is_flag=True, help="Show the batches. It calls no model and writes nothing."),
    _PREFIX,
    click.option("--model", metavar="ID", help="Instead of the model in the config, or gpt-5-mini."),
    click.option("--provider", metavar="NAME", help="The model's provider, if its id does not tell."),
    click.option(
        "--max-batches", type=click.IntRange(1, _MOST), metavar="N", help="Do at most this many batches."
    ),
)


@click.group("memory")
@click.option(
    "--cwd", type=click.Path(exists=True, file_okay=False), help="Work as if started in this folder."
)
@click.pass_context
def command(context: click.Context, cwd: str | None) -> None:
    """Review, prune and distil long-term memory."""
    if cwd:
        context.default_map = {name: {"cwd": cwd} for name in command.commands}


def _add(name: str, help: str, *parameters: Callable[[Any], Any]) -> None:
    def forward(cwd: str, env_file: str | None, **given: Any) -> None:
        flags, values = [], []
        for parameter in click.get_current_context().command.params:
            value = given.get(parameter.name or "")
            if isinstance(parameter, click.Argument):
                values += ["--", str(value)]
            elif value is not None and value is not False:
                flags.append(parameter.opts[0] + ("" if value is True else f"={value}"))
        _in_bundle([name, *flags, *values], cwd, env_file, given["as_json"])

    function: Any = forward
    for parameter in reversed((*parameters, options.as_json, options.env_file, options.cwd)):
        function = parameter(function)
    command.command(name, help=help)(function)


def _in_bundle(arguments: list[str], cwd: str, env_file: str | None, as_json: bool) -> None:
    from .compiled import Compiled
    from .processes import become_python, load_env_file, write_run_bundle

    compiled = Compiled(cwd, ["server"])
    compiled.report(as_json)
    environment = write_run_bundle(compiled, load_env_file(compiled.root, compiled.app, env_file))
    become_python(["-P", "-m", "b4run.memory_admin", *arguments], compiled.root, environment)


_add("list", "List the candidates that wait for review.", _STATUS, _PREFIX)
_add(
    "search",
    "List the candidates whose content or namespace has QUERY.",
    click.argument("query"),
    _STATUS,
    _PREFIX,
)
_add("inspect", "Print one record as JSON.", _ID)
_add("approve", "Make a candidate active, so that it is recalled.", _ID)
_add("reject", "Delete a candidate.", _ID)
_add("forget", "Delete a record, whatever its status.", _ID)
_add(
    "prune",
    "Delete expired records, and episodes beyond the cap.",
    click.option(
        "--cap",
        type=click.IntRange(0, _MOST),
        metavar="N",
        help="The episodes to keep in each namespace.  [default: the config's, or 500]",
    ),
    _PREFIX,
)
_add(
    "erase",
    "Delete every record of exactly one namespace.",
    click.argument("namespace"),
    click.option("--yes", is_flag=True, help="Do not ask first."),
)
_add("consolidate", "Have a model sum up each week's old episodes.", *_DISTILL)
_add("reflect", "Have a model draw insights from new records.", *_DISTILL)
