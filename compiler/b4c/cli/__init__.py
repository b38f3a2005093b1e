"""The `b4c` command. Command modules import only click at the top, which keeps `--help` quick."""

import gc
from typing import Any

import click

from b4c.errors import EnvironmentFault

from . import build, data, diff, eval, forwarded, init, pages, routes, run, runs, serve, test, threads, verify


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        gc.set_threshold(200_000)  # imports, the cache and the IR make many objects, and keep them all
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


for _command in (
    *(build.check, build.build, build.typegen, pages.docs, pages.add, serve.dev, serve.inspect, serve.start),
    *(forwarded.grants, forwarded.memory, runs.runs, runs.usage),
    *(each.command for each in (data, diff, eval, init, routes, run, test, threads, verify)),
):
    main.add_command(_command)
