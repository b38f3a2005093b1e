"""Commands that run other commands, or change what later ones mean."""

import re
from collections.abc import Iterator

from .shell import Command, visible_commands
from .words import Word

# `NAME COMMAND...` runs COMMAND.
_PREFIXES = {
    "builtin",
    "busybox",
    "command",
    "doas",
    "env",
    "exec",
    "nice",
    "nohup",
    "setsid",
    "sudo",
    "time",
}
_WRAPPERS = _PREFIXES | {
    "chroot",
    "coproc",
    "flock",
    "ionice",
    "stdbuf",
    "strace",
    "timeout",
    "watch",
    "xargs",
}
SHELLS = {"ash", "bash", "dash", "fish", "ksh", "sh", "su", "zsh"}
_EVALUATORS = {"eval", "trap", "watch"}
_STATEFUL = _EVALUATORS | {
    *(".", "alias", "bind", "compgen", "complete", "declare", "enable", "export", "fc", "getopts", "hash"),
    *("history", "jobs", "let", "local", "mapfile", "read", "readarray", "readonly", "set", "shopt"),
    *("source", "typeset", "unset", "wait"),
}
_FIND_ACTIONS = {"-exec", "-execdir", "-ok", "-okdir"}
_OWN_ARGUMENT = re.compile(r"-.*|\w+=.*|[\d.]+[smhd]?|\{\}", re.DOTALL)
_MOST_SCRIPTS = 64
_MOST_WRAPPED = 32


def program(command: Command) -> str:
    """In lower case, because a Mac finds `rm` for `RM`."""
    return command[0].text.rpartition("/")[2].lower()


def wrapped(command: Command) -> Command | None:
    """The command that this one runs, where there is no doubt about it. It is a suffix of this one."""
    name = program(command)
    skip = 1 if name in _PREFIXES or name == "xargs" else 2 if name == "timeout" else 0
    head = command[1 : skip + 1]
    if not skip or len(command) <= skip:
        return None
    if not all(word.literal and re.fullmatch(r"[\w./][\w./+-]*", word.text) for word in head):
        return None
    return command[skip:]


def is_opaque(command: Command) -> bool:
    """Whether its arguments can make it run something that a rule for its first words does not name."""
    name, arguments = program(command), command[1:]
    if name in _WRAPPERS or name in _STATEFUL:
        return True
    if name in SHELLS:
        return name == "su" or not arguments or not arguments[0].literal or arguments[0].text[:1] in "-+"
    if name == "find":
        return any(not word.literal or word.text in _FIND_ACTIONS for word in arguments)
    if name == "printf":  # -v assigns, and evaluates an array's index
        return any(not word.literal or word.text.startswith("-v") for word in arguments[:1])
    return name in ("test", "[") and any(not word.literal or word.text == "-v" for word in arguments)


def reads_commands_from_input(command: Command) -> bool:
    name, arguments = program(command), [word.text for word in command[1:]]
    if arguments == ["--version"]:
        return False
    return name in SHELLS and (
        "-s" in arguments or all(text.startswith(("-", "/dev/")) for text in arguments)
    )


def possible_commands(script: str) -> Iterator[Command]:
    """Everything that can be seen to run, through substitutions, wrappers and `bash -c`."""
    scripts = [script]
    for index, text in enumerate(scripts):
        if index == _MOST_SCRIPTS:
            return
        commands, unread = visible_commands(text)
        for command in commands:
            for each in unwrapped(command):
                yield each
                unread += _scripts(each)
        scripts += [each for each in dict.fromkeys(unread) if each not in scripts[:_MOST_SCRIPTS]]


def unwrapped(command: Command) -> Iterator[Command]:
    starts = [0]
    for start in starts:
        yield command[start:]
        found = (start + offset for offset in _starts(command[start:]))
        starts += [each for each in found if each not in starts][: _MOST_WRAPPED - len(starts)]


def _starts(command: Command) -> Iterator[int]:
    """Where the inner command may start. A word after an option may be that option's value, or not."""
    name = program(command)
    if name == "find":
        yield from (index + 1 for index, word in enumerate(command[:-1]) if word.text in _FIND_ACTIONS)
    elif name in _WRAPPERS and not (name == "command" and command[1:2] in ((Word("-v"),), (Word("-V"),))):
        operands = 2 if name in ("chroot", "flock") else 1
        for index in range(1, len(command)):
            if not _OWN_ARGUMENT.fullmatch(command[index].text):
                yield index
                operands -= not command[index - 1].text.startswith("-")
                if not operands:
                    return


def _scripts(command: Command) -> list[str]:
    name, arguments = program(command), [word.text for word in command[1:]]
    if name in _EVALUATORS:
        return [" ".join(arguments)]
    if name in SHELLS or name in ("env", "flock"):
        flag = re.compile("-S" if name == "env" else r"-[a-z]*c[a-z]*")
        after = next((arguments[at + 1 :] for at, text in enumerate(arguments) if flag.fullmatch(text)), [])
        return [text for text in after if not text.startswith("-")][:1]
    return []
