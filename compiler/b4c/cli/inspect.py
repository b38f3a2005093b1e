import click

from . import options


@click.command("inspect")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The port.  [default: a free one]")
@click.option("--no-open", is_flag=True, help="Print the address, and open no browser.")
@click.option("--url", metavar="SERVER", help="Attach to this server instead of running the app.")
@click.option(
    "--header",
    "headers",
    multiple=True,
    metavar="'NAME: VALUE'",
    help="A header for the app's server; give it again for more.",
)
@options.env_file
@options.cwd
def command(
    port: int, no_open: bool, url: str | None, headers: tuple[str, ...], env_file: str | None, cwd: str
) -> None:
    """Chat with the app, and see its routes and memory, in a browser."""
    import asyncio
    import os
    import threading
    import webbrowser

    from b4c.dev.listener import address, listen
    from b4c.discovery.tree import find_root

    from .attaching import attach, attached_backend, parse_headers
    from .developing import develop

    given = env_file and os.path.abspath(os.path.join(cwd, env_file))
    sent = parse_headers(headers)
    subject = find_root(cwd) if url is None else attached_backend(url, cwd, given, sent)
    with listen(port) as listener:
        if not no_open:  # in a thread, since some browsers return only when they close
            threading.Thread(target=webbrowser.open, args=[address(listener)], daemon=True).start()
        if isinstance(subject, str):
            with listen(0) as app_listener:
                develop("inspect", subject, given, app_listener, listener, sent)
        else:
            asyncio.run(attach(listener, subject))
