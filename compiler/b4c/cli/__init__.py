"""The `b4c` command. Command modules import only click at the top, which keeps `--help` quick."""

from importlib import import_module
from typing import Any

import click

from b4c.errors import EnvironmentFault

from . import forwarded

# Each is a module here that exports `command`.
_COMMANDS = (
    *("add", "build", "check", "data", "dev", "docs", "eval", "init", "inspect"),
    *("routes", "run", "start", "test", "threads", "typegen", "verify"),
)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click leaves quietly
        except (EnvironmentFault, OSError) as fault:
            from .terminal import complain

            complain(str(fault))
            ctx.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="b4c", message="%(prog)s %(version)s")
def main() -> None:
    """Compile a folder of agent routes into a server that runs without b4c."""


for _name in _COMMANDS:
    main.add_command(import_module(f".{_name}", __name__).command)
main.add_command(forwarded.grants)
main.add_command(forwarded.memory)
