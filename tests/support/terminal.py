"""A command with a real terminal on its standard streams."""

import contextlib
import os
import pty
import subprocess

from tests.support.apps import BIN, clean_environment


def in_terminal(app, *arguments, env=None, input=None, keys=""):
    """With `input`, standard input is a pipe that holds it. The person types `keys`."""
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    if input is not None:
        streams["stdin"], writer = os.pipe()
        os.write(writer, input.encode())
        os.close(writer)
    os.write(ours, keys.encode())
    with subprocess.Popen(
        [BIN / "b4c", *arguments], cwd=app.root, env=clean_environment(**env or {}), **streams
    ):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    return shown.decode()
