"""`b4c init --from-langgraph`: writes the routes, and says what is left to do."""

import os

import click

from b4c.migrate import Migration
from b4c.migrate.settings import dependency_notes
from b4c.names import CONFIG_FILE, LANGGRAPH_FILE

from . import reporting
from .compiled import Compiled
from .terminal import count, printable, say, say_json, shown_path, succeed


def migrate(path: str, as_json: bool) -> None:
    root, name = (path, LANGGRAPH_FILE) if os.path.isdir(path) else os.path.split(path)
    root = os.path.realpath(root)
    existing = Compiled(root, targets=None).app if os.path.isfile(f"{root}/{CONFIG_FILE}") else None
    migration = Migration(f"{root}/{name}", existing)
    written, kept = migration.write()
    compiled = Compiled(root)
    stubs = [] if compiled.has_errors else _add_stubs(compiled)
    notes = [*dependency_notes(compiled.app), *migration.notes]
    if as_json:
        say_json(
            {
                "folder": root,
                "files": written,
                "kept": kept,
                "stubs": stubs,
                "routes": migration.routes,
                "review": [note._asdict() for note in migration.review],
                "not_carried_over": [note._asdict() for note in notes],
                "diagnostics": reporting.as_json(compiled.diagnostics),
            }
        )
        raise click.exceptions.Exit(int(compiled.has_errors))
    succeed("Wrote", f"{count(len(written), 'file')} in {shown_path(root)}")
    for heading, lines in {
        "": written,
        "\nThere already, and left as they are:": kept,
        "\nGraphs and their routes:": [f"{id}  {key}" for id, key in migration.routes.items()],
        "\nReview before you deploy:": [f"{what}: {advice}" for what, advice in migration.review],
        "\nNot carried over:": [f"{what}: {advice}" for what, advice in notes],
    }.items():
        if heading and lines:
            say(heading)
        for line in lines:
            say(f"  {printable(line)}")
    say()
    compiled.report()
    if stubs:
        say(f"Also wrote {count(len(stubs), 'stub')} for your editor. `b4c typegen` keeps them current.")
    say("LangGraph's clients take the server's address plus /langgraph as their URL.")
    say("Next: b4c dev, or b4c build && b4c start")


def _add_stubs(compiled: Compiled) -> list[str]:
    """`init` changes no existing file, so stubs that are out of date are left to `b4c typegen`."""
    stubs = compiled.stubs()
    found = stubs.compare()
    return [] if found.changed or found.orphaned else stubs.write().missing
