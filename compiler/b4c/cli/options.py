"""Options that several commands share."""

import os
import re
from typing import TYPE_CHECKING

import click

from b4c.errors import EnvironmentFault

if TYPE_CHECKING:
    from b4run.api.auth import Principal

BUILD_DIR = ".b4/build"
_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+) *:(.*)", re.ASCII)


def _from_cwd(context: click.Context, _: click.Parameter, path: str | None) -> str | None:
    return path and os.path.join(os.path.realpath(context.params["cwd"]), path)


def _as_headers(_: click.Context, __: click.Parameter, lines: tuple[str, ...]) -> dict[str, str]:
    found = {}
    for line in lines:
        match = _HEADER.fullmatch(line.strip())
        if not match or not match[2].expandtabs().isprintable():  # not quoted, as it may hold a secret
            raise EnvironmentFault("a header must be one line of the form 'name: value'")
        found[match[1].lower()] = match[2].strip()
    return found


def principal(id: str | None, roles: tuple[str, ...], url: str | None) -> "Principal | None":
    """Of `--as` and `--role`."""
    if id is None and not roles:
        return None
    if url:
        raise EnvironmentFault(
            "--as and --role cannot go with --url, since a server decides who its caller is. "
            "Send a token with --header 'authorization: Bearer TOKEN'."
        )
    if id is None or not all(each.strip() for each in (id, *roles)):
        raise EnvironmentFault("--as needs a principal's id, and each --role a role of theirs")
    from b4run.api.auth import Principal

    return Principal(id, roles)


acting_as = click.option("--as", "id", metavar="ID", help="Act as this principal.")
roles = click.option(
    "--role", "roles", multiple=True, metavar="ROLE", help="A role of that principal; give it again for more."
)
cwd = click.option(
    "--cwd",
    default=".",
    is_eager=True,  # `--env-file` is read from there
    type=click.Path(exists=True, file_okay=False),
    help="Work as if started in this folder.",
)
check = click.option(
    "--check", is_flag=True, help="Write nothing. Show what would change, and exit 1 if any."
)
env_file = click.option(
    "--env-file", type=click.Path(), callback=_from_cwd, help="Load this file instead of .env."
)
headers = click.option(
    "--header",
    "headers",
    multiple=True,
    metavar="'NAME: VALUE'",
    callback=_as_headers,
    help="A header for the app's server; give it again for more.",
)
free_port = click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="The port.  [default: a free one]"
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else, on stdout.")
out = click.option(
    "--out", metavar="DIR", help=f"The folder of the bundles.  [default: {BUILD_DIR} in the app]"
)
targets = click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="NAME",
    help="A target; give it again for more.  [default: server]",
)
