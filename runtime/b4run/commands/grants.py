"""`python -m b4run.commands.grants`, which is what `b4c grants` runs.

Exit status: 0 fine, 1 no grant to revoke, 2 the command line or the store.
"""

import argparse
import asyncio
import json
import os
import sys
from importlib.util import find_spec
from typing import Any, NamedTuple

from ..api.config import Config
from ..errors import StoreError, describe
from ..permissions.grants import EXACT, split_key
from ..support.workers import adopt_loop
from . import add_command, load_app, take_stdout


class Grant(NamedTuple):
    owner: str | None
    key: str
    pattern: str


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_args()
    is_revoking = arguments.command == "revoke"
    if is_revoking and not (arguments.all or arguments.app_wide or arguments.owner or arguments.key):
        parser.error("say which grants to revoke: give KEY, --owner, --app-wide or --all")
    stdout = take_stdout()
    config = load_app(parser).config
    try:
        grants = asyncio.run(_run(config, arguments))
    except Exception as error:  # the store may be the app's own code
        print(f"error: {describe(error)}", file=sys.stderr)
        return 2
    if is_revoking and not grants:
        print("error: no grant matches. `b4c grants list` shows them.", file=sys.stderr)
        return 1
    if arguments.json:
        lines = [json.dumps({"grants": [grant._asdict() for grant in grants]}, indent=2)]
    else:
        lines = [("Revoked  " if is_revoking else "") + _line(grant) for grant in grants] or ["No grants."]
    try:
        print(*lines, sep="\n", file=stdout, flush=True)
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), stdout.fileno())
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="b4c grants")
    commands = parser.add_subparsers(dest="command", required=True)
    listing = add_command(commands, "list", "List each grant's owner, key and pattern.")
    listing.set_defaults(key=None, pattern=None)
    revoking = add_command(
        commands,
        "revoke",
        "Withdraw the grants that match, and list them. A running server asks again at once.\n\n"
        "KEY is `bash`, `tool` or another key of the permission rules.",
    )
    revoking.add_argument("key", nargs="?")
    revoking.add_argument("pattern", nargs="?")
    for command in (listing, revoking):
        add = command.add_mutually_exclusive_group().add_argument
        add(
            "--owner", type=_owner, metavar="OWNER", help="Only this owner's: as listed, or a principal's id."
        )
        add("--app-wide", action="store_true", help="Only those that hold for everyone.")
    revoking.add_argument("--all", action="store_true", help="Every grant, if nothing else narrows them.")
    return parser


def _owner(text: str) -> str:
    """A principal's id is short for `user:<id>`."""
    return text if text.startswith(("user:", "stamp:", "thread:")) else f"user:{text}"


async def _run(config: Config, arguments: argparse.Namespace) -> list[Grant]:
    """The grants that were listed or revoked."""
    # Not at the top, since the CLI imports this module for its parser and the stores load LangGraph.
    from ..stores import open_store
    from ..stores.in_memory import EphemeralStore

    adopt_loop()
    has_disk = find_spec("b4run.stores.sqlite") is not None  # an `edge` bundle lacks it
    store = await open_store(config, has_disk)
    try:
        if type(store) is EphemeralStore:
            raise StoreError("this store is in the server's memory, so its grants end when the server does.")
        stored: Any = store.grants
        needed = ("list_grants", "revoke_grants") if arguments.command == "revoke" else ("list_grants",)
        if missing := [f"`{name}`" for name in needed if not hasattr(stored, name)]:
            raise StoreError(
                f"the `grants` of `Config(store=...)` lack {' and '.join(missing)}, which this command "
                "needs. See `b4c docs permissions`, or use the store's own tools."
            )
        chosen = []
        for stored_key, pattern in sorted(await stored.list_grants()):
            if _matches(grant := Grant(*split_key(stored_key), pattern), arguments):
                chosen.append(grant)
                if arguments.command == "revoke":
                    await stored.revoke_grants([stored_key], pattern)
        return chosen
    finally:
        await store.close()


def _matches(grant: Grant, arguments: argparse.Namespace) -> bool:
    return (
        arguments.owner in (None, grant.owner)
        and (grant.owner is None or not arguments.app_wide)
        and arguments.key in (None, grant.key, grant.key.removesuffix(EXACT))
        and arguments.pattern in (None, grant.pattern)
    )


def _line(grant: Grant) -> str:
    """A model wrote the pattern, so what a terminal would act on is spelled out."""
    fields = ("app-wide" if grant.owner is None else grant.owner, grant.key, grant.pattern)
    return "  ".join(text if text.isprintable() else repr(text) for text in fields)


if __name__ == "__main__":
    sys.exit(main())
