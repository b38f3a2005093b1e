"""What the bundle's `python -m` commands share."""

import argparse
import importlib.util
import os
import sys
from typing import Any, TextIO

from ..boot import loading
from ..spec import AppSpec


class NumberFrom:
    """An argument's type: a whole number that a database's integer column can hold."""

    __name__ = "number"  # in argparse's messages
    most = 2**31 - 1

    def __init__(self, least: int) -> None:
        self.least = least

    def __call__(self, text: str) -> int:
        if not self.least <= int(text) <= self.most:
            raise argparse.ArgumentTypeError(f"must be from {self.least} to {self.most}")
        return int(text)


def add_command(commands: Any, name: str, description: str) -> argparse.ArgumentParser:
    """`commands` is what `add_subparsers` gave."""
    command: argparse.ArgumentParser = commands.add_parser(name, description=description)
    command.add_argument("--json", action="store_true")
    return command


def take_stdout() -> TextIO:
    """Whatever the app prints goes to stderr, even from C code or a child process."""
    stdout = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return stdout


def load_app(parser: argparse.ArgumentParser) -> AppSpec:
    # `-m` puts the working folder first, where an app's `lib/` or `tools/` would hide the bundle's.
    if not sys.flags.safe_path:
        sys.path.append(sys.path.pop(0))
    manifest = importlib.util.find_spec("b4_manifest")
    if not (manifest and manifest.origin):
        parser.error("no bundle is on PYTHONPATH")
    with loading(manifest.origin):
        app: AppSpec = importlib.import_module(manifest.name).APP
    return app
