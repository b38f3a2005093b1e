"""Follows the tutorial as a reader does: saves its files, makes its changes and types its commands."""

import os
import re
import signal
import subprocess
from contextlib import ExitStack

from tests.support.apps import REPOSITORY, clean_environment

PAGE = REPOSITORY / "docs/tutorial/support-desk.md"
BLOCKS = re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", PAGE.read_text())
START = "python server.py"  # its block is typed in a second terminal

_ID = re.compile(r"perm-[0-9a-f]+|[0-9a-f]{8}-[0-9a-f-]{27}|127\.0\.0\.1:\d+")
# A table pads its columns to the width of the times in them.
_TIME = re.compile(r" *(\d{4}-\d\d-\d\d[ T][\d:.,]+Z?|\+?\d[\d.]* ?m?s\b|\btime\b)")
_END = "--- exit status "


def apply_block(files, language, block):
    """Updates `files` with a block that shows a file or a change to one, and returns the file's name."""
    heading, text = block.split("\n", 1)
    name = heading.removeprefix("# ")
    if language == "diff":
        lines = text.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
        assert files[name].count(old) == 1, block
        text = files[name].replace(old, new)
    files[name] = text
    return name


def final_files():
    files = {}
    for language, block in BLOCKS:
        if language != "console":
            apply_block(files, language, block)
        elif removed := re.search(r"(?m)^\$ rm (\S+)", block):
            del files[removed[1]]
    return files


class Terminal:
    """One shell, which keeps its folder and its variables from command to command."""

    def __init__(self, folder):
        # uv keeps the machine's index and cache, and installs the project's pins.
        for_uv = {
            name: value for name, value in os.environ.items() if name.startswith(("UV_", "SSL_", "HOME"))
        }
        pins = str(REPOSITORY / "requirements-dev.txt")
        self._shell = subprocess.Popen(
            ["bash"],
            cwd=folder,
            env=clean_environment(**{**for_uv, "UV_CONSTRAINT": pins}, PORT="0"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with self._shell:
            os.killpg(self._shell.pid, signal.SIGKILL)

    def type(self, command):
        """Its output and its exit status, or None for a server once it listens."""
        print(f'{{ {command}\n}} </dev/null; echo "{_END}$?"', file=self._shell.stdin, flush=True)
        output = ""
        for line in self._shell.stdout:
            text, ended, status = line.partition(_END)
            output += text
            if ended or "Listening on" in line:
                return output, int(status) if ended else None
        raise AssertionError(f"the shell ended at `{command}`:\n{output}")


def follow(parent):
    """Asserts that each command prints what the page shows. Returns the commands that failed."""
    root, files, failed = parent / "support-desk", {}, []
    ids = {}  # the real id for each one on the page

    def with_real_ids(text):
        return _ID.sub(lambda id: ids.get(id[0], id[0]), text)

    with ExitStack() as stack:
        first = stack.enter_context(Terminal(parent))
        for language, block in BLOCKS:
            if language != "console":
                name = apply_block(files, language, block)
                # The reader pastes the line that names the file too, and it counts in line numbers.
                (root / name).write_text(f"# {name}\n{files[name]}")
                continue
            terminal = stack.enter_context(Terminal(root)) if START in block else first
            for step in re.split(r"(?m)^\$ ", block)[1:]:
                command, shown = step.split("\n", 1)
                output, status = terminal.type(with_real_ids(command))
                ids = dict(zip(_ID.findall(shown), _ID.findall(output), strict=False)) | ids
                real, expected = (
                    _TIME.sub(" TIME", each).rstrip() for each in (output, with_real_ids(shown))
                )
                assert real == expected, f"`{command}` printed:\n{output}\nbut {PAGE.name} shows:\n{shown}"
                if status:
                    failed.append(command)
    return failed
