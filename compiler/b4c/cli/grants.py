"""`b4c grants`. The bundle does the work, since only the app's own code knows its store."""

from typing import Any

import click

from . import options

_OWNER = click.option("--owner", metavar="OWNER", help="Only this owner's: as listed, or a principal's id.")
_APP_WIDE = click.option("--app-wide", is_flag=True, help="Only those that hold for everyone.")


@click.group("grants")
def command() -> None:
    """List and withdraw what answers of `always` have allowed."""


@command.command("list")
@_OWNER
@_APP_WIDE
@options.as_json
@options.env_file
@options.cwd
def list_grants(**given: Any) -> None:
    """List each grant's owner, key and pattern."""
    _in_bundle("list", [], **given)


@command.command("revoke")
@click.argument("key", required=False)
@click.argument("pattern", required=False)
@_OWNER
@_APP_WIDE
@click.option("--all", "everything", is_flag=True, help="Every grant, if nothing else narrows them.")
@options.as_json
@options.env_file
@options.cwd
def revoke(key: str | None, pattern: str | None, everything: bool, **given: Any) -> None:
    """Withdraw the grants that match, and list them. A running server asks again at once.

    KEY is `bash`, `tool` or another key of the permission rules.
    """
    values = [each for each in (key, pattern) if each is not None]
    _in_bundle("revoke", [*(["--all"] if everything else []), *(["--", *values] if values else [])], **given)


def _in_bundle(
    name: str,
    rest: list[str],
    owner: str | None,
    app_wide: bool,
    as_json: bool,
    env_file: str | None,
    cwd: str,
) -> None:
    from .compiled import Compiled
    from .processes import become_python, load_env_file, write_run_bundle

    flags = {f"--owner={owner}": owner is not None, "--app-wide": app_wide, "--json": as_json}
    arguments = [name, *(flag for flag, is_given in flags.items() if is_given), *rest]
    compiled = Compiled(cwd, ["server"])
    compiled.report(as_json)
    environment = write_run_bundle(compiled, load_env_file(compiled.root, compiled.app, env_file))
    become_python(["-P", "-m", "b4run.commands.grants", *arguments], compiled.root, environment)
