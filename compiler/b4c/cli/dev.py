import click

from . import options


@click.command("dev")
@options.free_port
@options.env_file
@options.cwd
def command(port: int, env_file: str | None, cwd: str) -> None:
    """Serve the app on 127.0.0.1, and rebuild and restart it at every save."""
    from b4c.dev.listener import listen
    from b4c.discovery.tree import find_root

    from .developing import develop

    root = find_root(cwd)
    with listen(port) as app_listener, listen(0) as inspector_listener:
        develop("dev", root, env_file, app_listener, inspector_listener, {})
