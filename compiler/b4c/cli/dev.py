import click

from . import options


@click.command("dev")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The port.  [default: a free one]")
@options.env_file
@options.cwd
def command(port: int, env_file: str | None, cwd: str) -> None:
    """Serve the app on 127.0.0.1, and rebuild and restart it at every save."""
    import os

    from b4c.dev.listener import listen
    from b4c.discovery.tree import find_root

    from .developing import develop

    root = find_root(cwd)
    given = env_file and os.path.abspath(os.path.join(cwd, env_file))
    with listen(port) as app_listener, listen(0) as inspector_listener:
        develop("dev", root, given, app_listener, inspector_listener, {})
