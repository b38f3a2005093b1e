import click

from . import options


@click.group("threads")
def command() -> None:
    """Look at the threads of a running server."""


@command.command("tail")
@click.argument("thread")
@click.option("--url", default="http://127.0.0.1:8000", show_default=True, help="The server.")
@click.option(
    "--header", "headers", multiple=True, metavar="'NAME: VALUE'", help="A header; give it again for more."
)
@options.as_json
@options.cwd
def tail(thread: str, url: str, headers: tuple[str, ...], as_json: bool, cwd: str) -> None:
    """Show a thread, and follow its run if one is in flight. The run is not disturbed."""
    from .tail import follow

    follow(url, thread, headers, as_json)
