import click

from . import options


@click.command("start")
@click.option("--host", help="The address to listen on.  [default: $HOST, or 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), help="The port.  [default: $PORT, or 8000]")
@options.out
@options.cwd
def command(host: str | None, port: int | None, out: str | None, cwd: str) -> None:
    """Serve the built server. It does not load .env."""
    import os

    from b4c.discovery.tree import find_root
    from b4c.errors import EnvironmentFault

    from .folders import bundle_folder
    from .processes import become_python, local_environment

    root = find_root(cwd)
    bundle = bundle_folder(root, cwd, out, "server")
    if not os.path.isfile(f"{bundle}/server.py"):
        raise EnvironmentFault(f"there is no server in {bundle}. Run `b4c build` first.")
    flags = [f"--{name}={value}" for name, value in (("host", host), ("port", port)) if value is not None]
    become_python([f"{bundle}/server.py", *flags], root, local_environment(root))
