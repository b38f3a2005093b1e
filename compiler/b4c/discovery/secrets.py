"""The files that may hold secrets, and so stay out of bundles: those that Git ignores, and private keys."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from b4c import ir
from b4c.diagnostics import HIDDEN, Diagnostic
from b4run.contract.codes import Code

from .gitignore import GitIgnore, Ignored

_CODE = re.compile(r"\.(pyi?|pyd|so(\.\d+)*|dylib)\Z", re.IGNORECASE)  # Python, and compiled extensions
_WARNINGS_PER_RULE = 10
_AT_RUN_TIME = "to the server at run time, as a mounted file or a variable."


def named_env_files(config: ir.Config | None, langgraph: ir.LangGraphFile | None) -> set[str]:
    named = (config.env if config else None, json.loads(langgraph.json).get("env") if langgraph else None)
    return {posixpath.normpath(path) for path in named if isinstance(path, str)}


def is_code(path: str) -> bool:
    return bool(_CODE.search(path))


def file_holds_key(path: str) -> bool:
    from .private_keys import holds_private_key  # an app that is all Python never compiles its patterns

    with open(path, "rb") as file:
        return holds_private_key(file)


class Secrets:
    """Paths run from the app's root. `holds_key` is asked about a file that Git does not ignore."""

    def __init__(self, root: str, holds_key: Callable[[str], bool]) -> None:
        self._faults: list[Diagnostic] = []
        self._gitignore = GitIgnore(root, self._faults)
        self._holds_key = holds_key

    @property
    def ignore_files(self) -> set[str]:
        """The `.gitignore` files that the answers so far depend on, whether they exist or not."""
        return self._gitignore.consulted

    def is_secret(self, path: str) -> bool:
        return bool(self._ignored(path)) or self._is_key(path)

    def among(self, paths: Iterable[str], diagnostics: list[Diagnostic]) -> set[str]:
        """Those to leave out, with warnings."""
        found = set()
        by_rule: dict[tuple[str, int], list[tuple[str, Ignored]]] = defaultdict(list)
        for path in sorted(paths):
            if ignored := self._ignored(path):
                by_rule[ignored.file, ignored.line].append((path, ignored))
                found.add(path)
            elif self._is_key(path):
                diagnostics.append(key_left_out(path))
                found.add(path)
        diagnostics += self._faults
        for matches in by_rule.values():
            diagnostics += self._warnings(matches)
        return found

    def _ignored(self, path: str) -> Ignored | None:
        return None if is_code(path) else self._gitignore.find(path)

    def _is_key(self, path: str) -> bool:
        try:
            return (path.endswith(".py") or not is_code(path)) and self._holds_key(path)
        except OSError:
            return False  # reported when it is read for the bundle

    def _warnings(self, matches: list[tuple[str, Ignored]]) -> Iterator[Diagnostic]:
        path, (file, line, _) = matches[0]
        if len(matches) > _WARNINGS_PER_RULE:
            more = len(matches) - 1
            message = f"line {line} of `{file}` ignores this file and {more:,} more, so they are not bundled"
            yield _warning(path, message, f"To include them, remove that line. Give a secret {_AT_RUN_TIME}")
            return
        for path, ignored in matches:
            if self._is_key(path):  # no line would include it
                yield key_left_out(path)
                continue
            message = f"line {line} of `{file}` ignores this file, so it is not bundled"
            hint = f"To include it, add `{ignored.negation}` at the end of `{file}`."
            yield _warning(path, message, f"{hint} Give a secret {_AT_RUN_TIME}")


def key_left_out(path: str, what: str = "this file") -> Diagnostic:
    return _warning(path, f"{what} holds a private key, so it is not bundled", f"Give it {_AT_RUN_TIME}")


def _warning(path: str, message: str, hint: str) -> Diagnostic:
    return Diagnostic(Code.NO_EFFECT, message, path, hint, line=1, width=HIDDEN)
