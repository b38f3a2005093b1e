"""Matches shell rules against a command."""

import functools
import re
import shlex
from collections.abc import Sequence

from .shell import Command, plain_commands, visible_commands
from .words import Word
from .wrappers import (
    SHELLS,
    is_opaque,
    possible_commands,
    program,
    reads_commands_from_input,
    unwrapped,
    wrapped,
)

_ANY_WORDS = Word("", literal=False)
_DEEPEST = 8  # wrappers around one command
_INTERPRETERS = SHELLS | {
    *("csh", "mksh", "nu", "powershell", "pwsh", "rbash", "tcsh", "xonsh"),
    *("ipython", "jython", "micropython", "py", "pypy", "python", "pythonw"),
    *("bun", "deno", "node", "nodejs", "qjs", "ts-node", "tsx", "zx"),
    *("irb", "jruby", "lua", "luajit", "perl", "php", "raku", "ruby", "tclsh", "expect", "wish"),
    *("clojure", "dotnet", "elixir", "erl", "escript", "groovy", "java", "jshell", "kotlin", "scala"),
    *("ghci", "guile", "julia", "ocaml", "octave", "osascript", "r", "racket", "rscript", "runghc", "swift"),
    *("awk", "gawk", "mawk", "nawk", "ed", "ex", "gsed", "sed"),
    *("duckdb", "mongosh", "mysql", "psql", "sqlite"),
    *("bunx", "npx", "pipx", "pnpx", "ssh", "uvx"),
}
_RUNNING = {"dlx", "eval", "exec", "run", "run-script", "runner", "shell", "tool"}  # as in `uv run`
_VERSION = re.compile(r"-?\d[\d.]*[a-z]?(?:\.exe)?$|\.exe$")  # as in `python3.13t`


def _needs_exact_grant(command: Command) -> bool:
    """Whether its first two words say too little about what it does to be granted as a prefix.

    Also behind wrappers. The second word counts as a program too, for the likes of `yarn node`.
    """
    for each in unwrapped(command):
        if _is_interpreter(each) or (program(each) == "npm" and each[1:2] == (Word("x"),)):
            return True
        if (rest := each[1:]) and (
            rest[0].text.startswith(("-", "+")) or rest[0].text in _RUNNING or _is_interpreter(rest)
        ):
            return True
    return False


def _is_interpreter(command: Command) -> bool:
    name = program(command)[:64]  # no interpreter's is longer, and the search is quadratic
    return _VERSION.sub("", name) in _INTERPRETERS


class ShellCommand:
    """`allow` has only the configured rules. They shape the suggestion, which grants must not."""

    def __init__(self, text: str, allow: Sequence[str], deny: Sequence[str]) -> None:
        self._text = text.strip(" \t\n")
        self._deny = {rule: parts for rule in deny if (parts := _deny_rule(rule))}
        self._possible = list(possible_commands(text))
        self._plain = self._proven(plain_commands(text))
        prefix = self._suggest_prefix(allow)
        self.is_exact = self._plain is not None and prefix is None
        self.pattern = self._text if self.is_exact else prefix

    def denied_by(self) -> str | None:
        for rule, parts in self._deny.items():
            if all(any(_starts_with(command, part) for command in self._possible) for part in parts):
                return rule
        return None

    def is_allowed(self, rules: Sequence[str]) -> bool:
        if self._plain is None:
            return False
        if self._text in rules:
            return True
        prefixes = _prefixes(rules)
        return all(self._covered(command, prefixes) for command in self._plain)

    def _proven(self, commands: list[Command] | None) -> list[Command] | None:
        """None if something could run that nobody can read from the text."""
        if not commands or any(map(reads_commands_from_input, self._possible)):
            return None
        for command in (*commands, *self._possible):
            if program(command) == "xargs" and (inner := wrapped(command)):
                command = (*inner, _ANY_WORDS)
            if any(_may_expand_to(command, part) for parts in self._deny.values() for part in parts):
                return None
        return commands

    def _covered(self, command: Command, prefixes: Sequence[Command], depth: int = 0) -> bool:
        matched = max((len(rule) for rule in prefixes if command[: len(rule)] == rule), default=0)
        return bool(matched) and self._suffices(command, matched, prefixes, depth)

    def _suffices(self, command: Command, matched: int, prefixes: Sequence[Command], depth: int) -> bool:
        """Whether a rule for its first `matched` words is enough for the command."""
        if depth < _DEEPEST and (inner := wrapped(command)):
            reach = matched - (len(command) - len(inner))
            if program(command) == "xargs":
                inner = (*inner, _ANY_WORDS)
            if reach > 0:
                return self._suffices(inner, reach, prefixes, depth + 1)
            return self._covered(inner, prefixes, depth + 1)
        near = any(_resembles(command, parts[0]) for parts in self._deny.values() if len(parts) == 1)
        return matched == len(command) or not (near or is_opaque(command))

    def _suggest_prefix(self, allow: Sequence[str]) -> str | None:
        """The first two words, if they are safe to grant and one such rule would let this pass."""
        if self._plain is None:
            return None
        prefixes = _prefixes(allow)
        missing = next((each for each in self._plain if not self._covered(each, prefixes)), self._plain[0])
        short = shlex.join(word.text for word in missing[:2])
        return short if not _needs_exact_grant(missing) and self.is_allowed([*allow, short]) else None


def _prefixes(rules: Sequence[str]) -> list[Command]:
    return [prefix for rule in rules if (prefix := _allow_rule(rule))]


@functools.lru_cache(maxsize=4096)
def _allow_rule(rule: str) -> Command | None:
    """A rule that is more than the literal words of one command matches only its own text."""
    commands = plain_commands(rule)
    if commands and len(commands) == 1 and all(word.literal for word in commands[0]):
        return commands[0]
    return None


@functools.lru_cache(maxsize=1024)
def _deny_rule(rule: str) -> Sequence[Command]:
    if commands := plain_commands(rule) or visible_commands(rule)[0]:
        return commands
    return [tuple(map(Word, rule.split()))] if rule.strip() else []


def _starts_with(command: Command, rule: Command) -> bool:
    arguments = [word.text for word in command[1 : len(rule)]]
    return program(command) == program(rule) and arguments == [word.text for word in rule[1:]]


def _may_expand_to(command: Command, rule: Command) -> bool:
    if not command[0].literal:
        return True
    if program(command) != program(rule):
        return False
    for word, denied in zip(command[1:], rule[1:], strict=False):
        if not word.literal:
            return True
        if word.text != denied.text:
            return False
    return False


def _resembles(command: Command, rule: Command) -> bool:
    """It has a deny rule's words, but not first, as `git -C . push` has those of `git push`."""
    return program(command) == program(rule) and set(rule[1:]) <= set(command[1:])
