"""Restores an app's sources from a git revision.

It reads only objects, so it leaves the working tree and the index alone, and no hook or filter runs.
"""

import os
import posixpath
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from typing import IO

from b4c.discovery.tree import is_ignored
from b4c.errors import EnvironmentFault
from b4c.names import CONFIG_FILE, LANGGRAPH_FILE, SOURCE_ROOT, WORKSPACE, is_within, parent

_GIT = ("git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}")
_LINK = "120000"
_APP_DIR = f"{SOURCE_ROOT}/app"
# A file that shows its app's root, which is the first group.
_APP_FILE = re.compile(rf"(|.+?/)(?:{re.escape(CONFIG_FILE)}|{_APP_DIR}/(?:.+/)?index\.py)")


class Revision:
    def __init__(self, root: str, name: str, folder: str) -> None:
        """`folder` is empty, and stands for the top of the repository."""
        self._root, self._folder = root, folder
        neither = f"{name!r} is neither a built bundle's folder nor a git revision"
        if not name or name.startswith("-") or not name.isprintable():
            raise EnvironmentFault(f"{neither}.")
        if not shutil.which("git"):
            raise EnvironmentFault(f"{neither}: git is not installed.")
        self._prefix = self._git(neither, "rev-parse", "--show-prefix").removesuffix("\n")
        self._top = self._git(neither, "rev-parse", "--show-toplevel").removesuffix("\n")
        hint = f"{neither} here. A shallow clone may have to fetch it first"
        # In two steps, since a name such as `:/text` would take a suffix as part of its text.
        found = self._git(hint, "rev-parse", "--verify", "--quiet", "--end-of-options", name).strip()
        commit = self._git(hint, "rev-parse", "--verify", "--quiet", f"{found}^{{commit}}").strip()
        self._unwritten: dict[str, tuple[str, str]] = {}  # by path, the mode and the object's id
        for entry in self._git(f"{name!r} cannot be read", "ls-tree", "-rz", "--full-tree", commit).split(
            "\0"
        ):
            facts, _, path = entry.partition("\t")
            if " blob " in facts and {"", ".", ".."}.isdisjoint(path.split("/")):
                self._unwritten[path] = facts.split()[0], facts.split()[2]
        self._prefix = self._earlier_prefix(name)

    def _earlier_prefix(self, name: str) -> str:
        """A moved app would otherwise count as new, and all its changes as compatible."""
        apps = {found[1] for path in self._unwritten if (found := _APP_FILE.fullmatch(path))}
        if self._prefix in apps or any(
            self._prefix + each in self._unwritten for each in (SOURCE_ROOT, _APP_DIR)
        ):
            return self._prefix
        gone = [
            app
            for app in sorted(apps)
            if not any(os.path.exists(f"{self._top}/{app}{each}") for each in (CONFIG_FILE, _APP_DIR))
        ]
        gone = [each for each in gone if each.split("/")[-2:] == self._prefix.split("/")[-2:]] or gone
        if len(gone) > 1:
            raise EnvironmentFault(
                f"{name!r} has no app in this folder, and it may have moved from any of {', '.join(gone)}. "
                "Build that app at that revision, and compare with its bundle."
            )
        return gone[0] if gone else self._prefix

    def restore(self, paths: Iterable[str] = (CONFIG_FILE, LANGGRAPH_FILE, SOURCE_ROOT, WORKSPACE)) -> str:
        """Writes these paths of the app, and what their links lead to. Returns the app's root."""
        root = os.path.normpath(f"{self._folder}/{self._prefix}")
        os.makedirs(root, exist_ok=True)
        wanted = [posixpath.normpath(self._prefix + each) for each in paths]
        if self._prefix + LANGGRAPH_FILE in self._unwritten:  # its `auth` can be anywhere in the app
            wanted += (
                each for each in self._unwritten if each.startswith(self._prefix) and each.endswith(".py")
            )
        links: dict[str, str] = {}
        pipe = subprocess.PIPE
        with subprocess.Popen([*_GIT, "cat-file", "--batch"], cwd=self._root, stdin=pipe, stdout=pipe) as git:
            assert git.stdin and git.stdout
            while wanted:
                tops, wanted = set(wanted), []
                # A link on the way to a path counts too.
                tops |= {up for top in tops for up in _folders_above(top) if up in self._unwritten}
                for path in [each for each in self._unwritten if _is_below(each, tops)]:
                    mode, id = self._unwritten.pop(path)
                    os.makedirs(f"{self._folder}/{parent(path)}", exist_ok=True)
                    inside = path.removeprefix(self._prefix)
                    if is_within(parent(inside), WORKSPACE) or (inside != path and is_ignored(inside)):
                        continue  # of the workspace, only its existence counts
                    content = _read_object(git.stdin, git.stdout, id, path)
                    if mode == _LINK:
                        target = os.path.normpath(os.path.join(self._top, parent(path), os.fsdecode(content)))
                        if is_within(target, self._top):  # the compiler skips any other
                            links[path] = os.path.relpath(target, self._top)
                            wanted.append(links[path])
                    else:
                        self._write(path, content)
        for path, target in links.items():  # last, so that nothing is written through one
            os.symlink(f"{self._folder}/{target}", f"{self._folder}/{path}")
        return root

    def _write(self, path: str, content: bytes) -> None:
        with open(f"{self._folder}/{path}", "wb") as file:
            file.write(content)

    def _git(self, failure: str, *arguments: str) -> str:
        done = subprocess.run(
            [*_GIT, *arguments], cwd=self._root, stdin=subprocess.DEVNULL, capture_output=True
        )
        if done.returncode:
            why = done.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")
            raise EnvironmentFault(f"{failure} ({why})." if why else f"{failure}.")
        return os.fsdecode(done.stdout)


def _folders_above(path: str) -> Iterator[str]:
    while path := parent(path):
        yield path


def _is_below(path: str, tops: set[str]) -> bool:
    while path and path not in tops:
        path = parent(path)
    return bool(path)


def _read_object(requests: IO[bytes], answers: IO[bytes], id: str, path: str) -> bytes:
    requests.write(f"{id}\n".encode())
    requests.flush()
    header = answers.readline().split()
    if len(header) != 3:
        raise EnvironmentFault(f"git does not have the content of {path!r} at that revision. Fetch it first.")
    return answers.read(int(header[2]) + 1)[:-1]
