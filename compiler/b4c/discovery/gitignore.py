"""What `.gitignore` files ignore. Git is not run, and its settings on this machine do not count."""

import contextlib
import os
import re
import warnings
from typing import TYPE_CHECKING, NamedTuple

from b4c.diagnostics import Diagnostic

from .tree import unreadable

if TYPE_CHECKING:
    from pathspec import Pattern

# pathspec's patterns also match all that is below a match, so `!data/` would bring back `data/secret.json`.
# A last step that no name can equal, on both pattern and path, makes them match that one path, as in Git.
_FILE, _FOLDER, _EITHER = "/\0f", "/\0d", "/\0?"


class Rule(NamedTuple):
    folder: str  # that of its `.gitignore`, with a slash at the end
    line: int
    pattern: "Pattern"


class Ignored(NamedTuple):
    file: str  # the `.gitignore` that decides, from the app's root
    line: int
    negation: str  # the line that would undo it there


class _Folder(NamedTuple):
    rules: tuple[Rule, ...] = ()  # those that apply inside it, the strongest first
    ignored: Ignored | None = None


class GitIgnore:
    def __init__(self, root: str, diagnostics: list[Diagnostic]) -> None:
        self.consulted: set[str] = set()  # from the app's root, whether they exist or not
        self._root = os.path.realpath(root)
        self._diagnostics = diagnostics
        self._folders: dict[str, _Folder] = {}
        self._real: dict[str, str] = {}

    def find(self, path: str) -> Ignored | None:
        """`path` runs from the app's root, and may climb out. A link is ignored if its target is."""
        spelled = os.path.normpath(f"{self._root}/{path}")
        folder, name = os.path.split(spelled)
        if folder not in self._real:
            self._real[folder] = os.path.realpath(folder)
        real = os.path.join(self._real[folder], name)
        if os.path.islink(real):
            real = os.path.realpath(real)
        return self._judge(spelled, _FILE) or (self._judge(real, _FILE) if real != spelled else None)

    def _judge(self, path: str, kind: str) -> Ignored | None:
        above = self._folder(os.path.dirname(path))
        if above.ignored:  # nothing inside an ignored folder can be brought back
            return above.ignored
        for folder, line, pattern in above.rules:
            if pattern.match_file(path[len(folder) :] + kind):
                if not pattern.include:
                    return None
                literal = re.sub(r"[\\*?\[\]]| $", r"\\\g<0>", path[len(folder) :])
                file = os.path.relpath(f"{folder}.gitignore", self._root)
                return Ignored(file, line, f"!/{literal}{'/' if kind == _FOLDER else ''}")
        return None

    def _folder(self, path: str) -> _Folder:
        if path not in self._folders:
            inherited = _Folder()
            if not self._is_top(path):
                ignored = self._judge(path, _FOLDER)
                # An app in an ignored folder is no part of the repository around it.
                if not (ignored and self._holds_app(path)):
                    inherited = _Folder(self._folder(os.path.dirname(path)).rules, ignored)
            own = () if inherited.ignored else self._read(os.path.join(path, ""))
            self._folders[path] = inherited._replace(rules=(*own, *inherited.rules))
        return self._folders[path]

    def _holds_app(self, folder: str) -> bool:
        return f"{self._root}/".startswith(os.path.join(folder, ""))

    def _is_top(self, folder: str) -> bool:
        """The top of a repository or, where there is none, the nearest folder that holds the app."""
        if folder.startswith(f"{self._root}/"):
            return False
        if os.path.exists(f"{folder}/.git"):
            return True
        if not self._holds_app(folder):
            return False
        while folder != os.path.dirname(folder):
            folder = os.path.dirname(folder)
            if os.path.exists(f"{folder}/.git"):
                return False
        return True

    def _read(self, folder: str) -> list[Rule]:
        path = f"{folder}.gitignore"
        self.consulted.add(name := os.path.relpath(path, self._root))
        if not os.path.isfile(path):
            return []
        try:
            with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
                lines = file.read().split("\n")
        except OSError as error:
            self._diagnostics.append(unreadable(name, error))
            return []
        rules = (Rule(folder, n, each) for n, line in enumerate(lines, 1) for each in _patterns(line))
        return [*rules][::-1]


def _patterns(line: str) -> "list[Pattern]":
    """None for a comment or a malformed line, which Git passes over too."""
    from pathspec import GitIgnoreSpec  # slow to import, and an app that is all Python never needs it

    text = line.rstrip(" ")
    if text != line and text.endswith("\\"):
        text += " "
    sign, ending = "!" if text.startswith("!") else "", _FOLDER if text.endswith("/") else _EITHER
    glob = text.removeprefix("!").removesuffix("/")
    if not glob or text.startswith("#") or "\0" in text:
        return []
    if "/" not in glob:
        glob = f"**/{glob}"
    if glob.endswith("/**"):  # what is inside, and not the folder itself
        glob += "/*"
    # `re` warns of `[[]`, which is how a route's bracket folder is often spelled.
    with contextlib.suppress(ValueError, re.error), warnings.catch_warnings(action="ignore"):
        return [*GitIgnoreSpec.from_lines([sign + glob + ending]).patterns]
    return []
