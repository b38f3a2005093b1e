"""`python -m b4run.memory_admin`, which is what `b4c memory` runs. Both have this command line."""

import argparse

from ..commands import NumberFrom, add_command


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m b4run.memory_admin", description="Manage the app's long-term memory."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def add_prefix(command: argparse.ArgumentParser) -> None:
        command.add_argument(
            "--namespace", default="", metavar="PREFIX", help="Only the namespaces that start with this."
        )

    listing = add_command(commands, "list", "List the candidates that wait for review.")
    search = add_command(commands, "search", "List the candidates whose content or namespace has QUERY.")
    search.add_argument("query")
    for command in (listing, search):
        command.add_argument(
            "--status",
            choices=("candidate", "active", "superseded", "all"),
            default="candidate",
            help="Which records.  [default: candidate]",
        )
        add_prefix(command)

    add_command(commands, "inspect", "Print one record as JSON.").add_argument("id")
    add_command(commands, "approve", "Make a candidate active, so that it is recalled.").add_argument("id")
    add_command(commands, "reject", "Delete a candidate.").add_argument("id")
    add_command(commands, "forget", "Delete a record, whatever its status.").add_argument("id")

    prune = add_command(commands, "prune", "Delete expired records, and episodes beyond the cap.")
    cap = "The episodes to keep in each namespace.  [default: the config's, or 500]"
    prune.add_argument("--cap", type=NumberFrom(0), metavar="N", help=cap)
    add_prefix(prune)

    erase = add_command(commands, "erase", "Delete every record of exactly one namespace.")
    erase.add_argument("namespace")
    erase.add_argument("--yes", action="store_true", help="Do not ask first.")

    for command in (
        add_command(commands, "consolidate", "Have a model sum up each week's old episodes."),
        add_command(commands, "reflect", "Have a model draw insights from new records."),
    ):
        add = command.add_argument
        add("--dry-run", action="store_true", help="Show the batches. It calls no model and writes nothing.")
        add_prefix(command)
        add("--model", metavar="ID", help="Instead of the model in the config, or gpt-5-mini.")
        add("--provider", metavar="NAME", help="The model's provider, if its id does not tell.")
        add("--max-batches", type=NumberFrom(1), metavar="N", help="Do at most this many batches.")
    return parser
