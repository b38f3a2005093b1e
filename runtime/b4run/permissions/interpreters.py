"""Commands whose first two words say too little about what they do to be granted as a prefix."""

import re

from .shell import Command
from .words import Word
from .wrappers import SHELLS, program, unwrapped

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


def needs_exact_grant(command: Command) -> bool:
    """Also behind wrappers. The second word counts as a program too, for the likes of `yarn node`."""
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
