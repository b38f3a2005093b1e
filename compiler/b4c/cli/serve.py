"""`b4c dev`, `b4c inspect` and `b4c start`: the commands that serve the app."""

import click

from . import options


@click.command("dev")
@options.free_port
@options.env_file
@options.cwd
def dev(port: int, env_file: str | None, cwd: str) -> None:
    """Serve the app on 127.0.0.1, and rebuild and restart it at every save."""
    from b4c.dev.listener import listen
    from b4c.discovery.tree import find_root

    from .developing import develop

    root = find_root(cwd)
    with listen(port) as app_listener, listen(0) as inspector_listener:
        develop("dev", root, env_file, app_listener, inspector_listener, {})


@click.command("inspect")
@options.free_port
@click.option("--no-open", is_flag=True, help="Print the address, and open no browser.")
@click.option("--url", metavar="SERVER", help="Attach to this server instead of running the app.")
@options.acting_as
@options.roles
@options.headers
@options.env_file
@options.cwd
def inspect(
    port: int,
    no_open: bool,
    url: str | None,
    id: str | None,
    roles: tuple[str, ...],
    headers: dict[str, str],
    env_file: str | None,
    cwd: str,
) -> None:
    """Chat with the app, and see its runs, routes and memory, in a browser."""
    import asyncio
    import threading
    import webbrowser

    from b4c.dev.listener import address, listen
    from b4c.discovery.tree import find_root

    from .attaching import attach, attached_backend
    from .developing import develop

    principal = options.principal(id, roles, url)
    subject = find_root(cwd) if url is None else attached_backend(url, cwd, env_file, headers)
    with listen(port) as listener:
        if not no_open:  # in a thread, since some browsers return only when they close
            threading.Thread(target=webbrowser.open, args=[address(listener)], daemon=True).start()
        if isinstance(subject, str):
            with listen(0) as app_listener:
                develop("inspect", subject, env_file, app_listener, listener, headers, principal)
        else:
            asyncio.run(attach(listener, subject))


@click.command("start")
@click.option("--host", help="The address to listen on.  [default: $HOST, or 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), help="The port.  [default: $PORT, or 8000]")
@options.out
@options.cwd
def start(host: str | None, port: int | None, out: str | None, cwd: str) -> None:
    """Serve the built server. It does not load .env."""
    import os

    from b4c.checks.installed import check_installed_for_bundle
    from b4c.discovery.tree import find_root
    from b4c.errors import EnvironmentFault

    from .folders import bundle_folder
    from .processes import become_python, local_environment

    root = find_root(cwd)
    bundle = bundle_folder(root, cwd, out, "server")
    if not os.path.isfile(f"{bundle}/server.py"):
        raise EnvironmentFault(f"there is no server in {bundle}. Run `b4c build` first.")
    environment = local_environment(root) | check_installed_for_bundle(bundle)
    flags = [f"--{name}={value}" for name, value in (("host", host), ("port", port)) if value is not None]
    become_python([f"{bundle}/server.py", *flags], root, environment)
