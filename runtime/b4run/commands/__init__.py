"""What the bundle's `python -m` commands share."""

import argparse
import importlib.util
import os
import sys
from typing import TextIO

from ..boot import loading
from ..spec import AppSpec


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
