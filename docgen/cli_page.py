"""Writes `docs/reference/cli.md`, from every command's `--help`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from b4c.cli import main

_WIDTH = 96  # fixed, or click would wrap to the terminal
_INTRODUCTION = """\
# Command-line options

This page is generated from each command's `--help` by `make generate`. To change it, edit the command.
[Commands](commands.md) explains how the commands work together."""


def render_page() -> str:
    return "\n\n".join([_INTRODUCTION, *_render_command("b4c", main, None)]) + "\n"


def _render_command(name: str, command: click.Command, parent: click.Context | None) -> Iterator[str]:
    settings = {**command.context_settings, "terminal_width": _WIDTH}
    context = click.Context(command, parent, name, **settings)
    level = "###" if parent and parent.parent else "##"
    path = f"{parent.command_path} {name}" if parent else name
    yield f"{level} `{path}`\n\n```text\n{command.get_help(context)}\n```"
    if isinstance(command, click.Group):
        for inner_name, inner in sorted(command.commands.items()):
            if not inner.hidden:
                yield from _render_command(inner_name, inner, context)


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(render_page(), "utf-8")
