import click

from . import options


@click.group("threads")
def command() -> None:
    """Look at the threads of a running server."""


@command.command("tail")
@click.argument("thread")
@click.option("--url", default="http://127.0.0.1:8000", show_default=True, help="The server.")
@options.headers
@options.as_json
@options.env_file
@options.cwd
def tail(
    thread: str, url: str, headers: dict[str, str], as_json: bool, env_file: str | None, cwd: str
) -> None:
    """Show a thread, and follow its run if one is in flight. The run is not disturbed."""
    from .tail import follow

    follow(url, thread, headers, as_json, env_file)
