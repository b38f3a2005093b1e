"""Random scripts, run by bash itself with nothing on its PATH. Each command only records its words."""

import random
import shutil
import subprocess

import pytest

from b4run.permissions.commands import ShellCommand

ALLOW, DENY = ["ok", "tool", "sub go"], ["bad", "tool drop"]
RECORDER = """command_not_found_handle() { printf '%s\\37%s\\36' "$1" "$2" >>"$RECORD"; }\n"""
COMMANDS = ["ok", "ok", "ok a", "ok a", "tool", "tool keep", "sub go", "sub go a"]
JOINS = ["; ", " && ", " || ", " | ", "\n", " & ", ";", " |& ", " &&\n"]
NOISE = [
    *(
        " ",
        " ",
        "\t",
        "\n",
        ";",
        "&",
        "|",
        "'",
        '"',
        "\\",
        "\\\n",
        "\\ ",
        "#",
        " #",
        "`",
        "$",
        "$(",
        "(",
        ")",
    ),
    *("{", "}", ",", "*", "?", "[", "]", "=", "!", "~", "''", '""', "\r", "é", "\u00a0", "-", "2", "<", ">"),
    *(" bad", "bad", " other", " drop", " dro?", " *", " $V", "$V", " ${V}", ' "$V"', " {drop,}", "V=", "$'"),
    *(" 2>&1", " >/dev/null", " >out", " <<E\n", "\nE\n", " ${U:-", " `bad`", " $(bad)", " 'a b'", ' "a b"'),
]


def scripts(seed):
    pick = random.Random(seed)
    while True:
        script = pick.choice(COMMANDS)
        for _ in range(pick.randrange(3)):
            script += pick.choice(JOINS) + pick.choice(COMMANDS)
        for _ in range(pick.randint(1, 4)):
            edges = [0, len(script), *(at for at, each in enumerate(script) if each in " ;\n")]
            at = pick.choice(edges) if pick.random() < 0.8 else pick.randrange(len(script))
            script = script[:at] + pick.choice(NOISE) + script[at:]
        yield script


def really_runs(script, folder):
    record = folder.parent / "record"
    record.write_text("")
    env = {"PATH": str(folder / "none"), "RECORD": str(record), "V": "drop", "HOME": str(folder)}
    # Capturing the output also waits for background jobs.
    command = [shutil.which("bash"), "--norc", "-c", RECORDER + script]
    subprocess.run(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    return [tuple(each.split("\x1f")) for each in record.read_text().split("\x1e")[:-1]]


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "work").mkdir()
    (folder / "drop").touch()
    if really_runs("ok a | bad", folder) == []:
        pytest.skip("this bash is older than version 4")
    return folder


@pytest.mark.parametrize("seed", range(3))
def test_an_allowed_script_runs_only_allowed_commands_and_writes_no_file(folder, seed):
    checked = 0
    for script in scripts(seed):
        command = ShellCommand(script, ALLOW, DENY)
        if command.denied_by() is None and command.is_allowed(ALLOW):
            for name, first in really_runs(script, folder):
                assert (
                    name == "ok"
                    or (name, first == "drop") == ("tool", False)
                    or (name, first) == ("sub", "go")
                ), script
            assert [(path.name, path.stat().st_size) for path in folder.iterdir()] == [("drop", 0)], script
            if (checked := checked + 1) == 150:
                break


def test_a_denied_command_is_seen_wherever_bash_runs_it(folder):
    names = ["bad", "'bad'", 'b"a"d', "\\bad", "$'b\\x61d'", "V=1 bad", "command bad", "ba\\\nd"]
    places = [
        "ok; %s",
        "ok | %s",
        "ok\n%s",
        "(%s)",
        "{ %s; }",
        "ok $(%s)",
        'ok "$(%s)"',
        "if ok; then %s; fi",
    ]
    pick = random.Random(0)
    for _ in range(100):
        script = pick.choice(names)
        for _ in range(pick.randint(1, 3)):
            script = pick.choice(places) % f"{script} "
        if any(name == "bad" for name, _ in really_runs(script, folder)):
            assert ShellCommand(script, ALLOW, DENY).denied_by() == "bad", script
