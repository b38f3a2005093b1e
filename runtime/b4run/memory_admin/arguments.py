"""The command line. `b4c memory` declares the same one, with help."""

import argparse
from collections.abc import Callable


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m b4run.memory_admin", description="Manage the app's long-term memory."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def add(name: str, argument: str | None = None) -> argparse.ArgumentParser:
        command = commands.add_parser(name)
        command.add_argument("--json", action="store_true")
        if argument:
            command.add_argument(argument)
        if argument in (None, "query"):
            command.add_argument("--namespace", default="", metavar="PREFIX")
        return command

    for command in (add("list"), add("search", "query")):
        statuses = ("candidate", "active", "superseded", "all")
        command.add_argument("--status", choices=statuses, default="candidate")
    for name in ("inspect", "approve", "reject", "forget"):
        add(name, "id")
    add("prune").add_argument("--cap", type=_at_least(0))
    add("erase", "namespace").add_argument("--yes", action="store_true")
    for command in (add("consolidate"), add("reflect")):
        command.add_argument("--dry-run", action="store_true")
        command.add_argument("--model")
        command.add_argument("--provider")
        command.add_argument("--max-batches", type=_at_least(1))
    return parser


def _at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not least <= int(text) < 2**31:
            raise argparse.ArgumentTypeError(f"must be from {least} to {2**31 - 1}")
        return int(text)

    return number
