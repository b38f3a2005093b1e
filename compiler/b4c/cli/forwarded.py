"""`b4c memory` and `b4c grants`. The bundle does the work, since only the app's own code knows its store.

The runtime's argparse parsers declare the subcommands, and the click commands are made from those.
"""

from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from . import options

if TYPE_CHECKING:
    from argparse import Action, ArgumentParser


class _Forwarded(click.Group):
    """It imports the runtime's `module` only when it is used, which keeps `b4c --help` quick."""

    def __init__(self, module: str, **settings: Any) -> None:
        super().__init__(**settings)
        self._module = module
        del self.commands  # click's empty one would hide the property

    @cached_property
    def commands(self) -> dict[str, click.Command]:  # type: ignore[override]
        # argparse has no public way to list what a parser declares.
        parsers = import_module(self._module).make_parser()._actions[-1].choices
        return {name: _command(self._module, name, parser) for name, parser in parsers.items()}


@click.group(cls=_Forwarded, module="b4run.memory_admin")
@click.option(
    "--cwd", type=click.Path(exists=True, file_okay=False), help="Work as if started in this folder."
)
@click.pass_context
def memory(context: click.Context, cwd: str | None) -> None:
    """Review, prune and distil long-term memory."""
    if cwd:
        context.default_map = {name: {"cwd": cwd} for name in memory.commands}


@click.group(cls=_Forwarded, module="b4run.commands.grants")
def grants() -> None:
    """List and withdraw what answers of `always` have allowed."""


def _command(module: str, name: str, parser: "ArgumentParser") -> click.Command:
    actions = [each for each in parser._actions if each.dest not in ("help", "json")]

    @click.command(name, help=parser.description, params=[_parameter(each) for each in actions])
    @options.as_json
    @options.env_file
    @options.cwd
    def forward(as_json: bool, env_file: str | None, cwd: str, **given: Any) -> None:
        from .compiled import Compiled
        from .processes import become_python, load_env_file, write_run_bundle

        flags, values = ["--json"] if as_json else [], []
        for action in actions:
            if (value := given[action.dest]) is None or value is False:
                continue
            if action.option_strings:
                flags.append(action.option_strings[0] + ("" if value is True else f"={value}"))
            else:
                values.append(value)
        compiled = Compiled(cwd, ["server"])
        compiled.report(as_json)
        environment = write_run_bundle(compiled, load_env_file(compiled.root, compiled.app, env_file))
        arguments = [name, *flags, *(["--", *values] if values else [])]
        become_python(["-P", "-m", module, *arguments], compiled.root, environment)

    return forward


def _parameter(action: "Action") -> click.Parameter:
    from b4run.commands import NumberFrom

    if not action.option_strings:
        return click.Argument([action.dest], required=action.nargs != "?")
    if action.nargs == 0:
        return click.Option(action.option_strings, is_flag=True, help=action.help)
    kind: Any = click.Choice(list(action.choices)) if action.choices else None
    if isinstance(action.type, NumberFrom):
        kind = click.IntRange(action.type.least, action.type.most)
    return click.Option(action.option_strings, type=kind, metavar=action.metavar, help=action.help)
