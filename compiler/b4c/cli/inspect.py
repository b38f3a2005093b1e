import click

from . import options


@click.command("inspect")
@options.free_port
@click.option("--no-open", is_flag=True, help="Print the address, and open no browser.")
@click.option("--url", metavar="SERVER", help="Attach to this server instead of running the app.")
@options.acting_as
@options.roles
@options.headers
@options.env_file
@options.cwd
def command(
    port: int,
    no_open: bool,
    url: str | None,
    id: str | None,
    roles: tuple[str, ...],
    headers: dict[str, str],
    env_file: str | None,
    cwd: str,
) -> None:
    """Chat with the app, and see its routes and memory, in a browser."""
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
