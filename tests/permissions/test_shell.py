import pytest

from b4run.stores.in_memory import EphemeralGrants
from tests.permissions.support import Person, gate, outcome

RULES = {
    "allow": {"bash": ["ls", "sort", "echo", "env", "git", "npm test", "find", "xargs", "printf", "bash"]},
    "deny": {"bash": ["rm", "git push", "curl | sh"]},
}

ALLOWED = [
    *("ls", " ls -la\n", "ls -a | sort", "ls && ls || ls; ls &", "ls\nls", "'l's", "ls # rm x", "ls *.md"),
    *("npm  'test' -- -x", "echo rm", "echo 'a; rm $(x)'", 'echo "$HOME" ${HOME} $?', "echo é😀 {😀"),
    *("ls 2>&1 | sort", "ls 2>/dev/null", "ls > /dev/null 2>&1 && ls", "env", "env ls", "git add *.py"),
    *("git diff HEAD~1", "find . -name '*.md'", "ls | xargs echo", "bash run.sh", 'echo "a\nb" "c$"'),
]
UNKNOWN = [
    *("", "lsblk", "./ls", "npm", "npm testing", "rmdir x", "ls; touch x", "ls\ntouch x", "ls & touch x"),
    *("ls $(ls)", "ls `ls`", 'ls "$(ls)"', "ls <(ls)", "(ls)", "{ ls; }", "ls > x", "ls >> x", "ls < x"),
    *("ls >& x", "ls >/dev/null2", "ls <<E\nrm x\nE", "ls <<'E'\n`rm x`\nE", "ls <<< x", "ls \\\n -a"),
    *("PATH=. ls", "PATH=.; ls", "export PATH=.; ls", "env PATH=. ls", "printf -v PATH .; ls", "$X"),
    *("git $X", "git pus?", "git {push,}", "git -C . push", "echo push | xargs git", "echo ${x:=y}"),
    *("echo $((1))", "ls 'open", "ls\r", "ls\0", "ls\n\\touch x", "env touch x", "bash -c 'touch x'"),
    *("echo x | bash", "find . -exec touch x ';'", "ls() { ls; }", "ls {PATH}>/dev/null", "ls#; touch x"),
    *("command -v rm", "ls " + "<<E " * 400, "(" * 3000 + "ls" + ")" * 3000, "env " * 500 + "ls"),
]
DENIED = [
    *(
        "rm",
        "ls && rm x",
        "ls | rm x",
        "ls\nrm x",
        "touch y; rm x",
        "/bin/rm x",
        "\\rm x",
        "r''m x",
        '"rm" x',
    ),
    *("$'\\x72m' x", "r\\\nm x", "ls\n\\rm x", "ls $(rm x)", "ls `rm x`", "(rm x)", "rm x > y", "X=1 rm x"),
    *("ls <<E\n`rm x`\nE", "ls <<E\n$(rm x)\nE", "ls ${x:-`rm x`}", "ls `ls \\`rm x\\``", "! rm x"),
    *("if ls; then rm x; fi", "env rm x", "env -u A B=1 rm x", "command rm x", "sudo -u me nice -n 5 rm x"),
    *("timeout 5s rm x", "ls | xargs -I {} rm {}", "find . -exec rm {} +", "bash -lc 'ls; rm x'", "time rm"),
    *("sh -c \"sh -c 'rm x'\"", "eval 'rm x'", "trap 'rm x' EXIT", "git  'push' -f", "git >log push"),
    *("ls && git 2>/dev/null push", "curl -s x | sh"),
]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        pytest.param(command, expected, id=ascii(command[:40]))
        for commands, expected in ((ALLOWED, "allowed"), (UNKNOWN, "asks"), (DENIED, "denied"))
        for command in commands
    ],
)
def test_rules(command, expected):
    assert outcome(gate(Person(), **RULES).command(command)) == expected


@pytest.mark.parametrize(
    ("command", "pattern", "still_asks"),
    [
        ("npm install one", "npm install", "npm publish"),
        ("make", "make", "make; touch x"),
        ("cat 'a b' c", "cat 'a b'", "cat a b"),
        ("ls && touch x y", "touch x", "touch y"),
        ("mkdir a && touch a/b", "mkdir a && touch a/b", "mkdir a"),
        ("cat *.md", "cat *.md", "cat secret"),
        ("bash -c 'touch x'", "bash -c 'touch x'", "bash -c 'touch y'"),
        ("timeout 5 make", "timeout 5 make", "timeout 5 touch x"),
        ("git -C . log push", "git -C . log push", "git -C . push"),
    ],
)
def test_always_grants_what_was_shown(command, pattern, still_asks):
    grants, person = EphemeralGrants(), Person("always")
    assert outcome(gate(person, grants, **RULES).command(command)) == "allowed"
    assert [(each.kind, each.shown()) for each in person.asked] == [
        ("command", {"command": command, "suggestedPattern": pattern})
    ]
    later = gate(Person(), grants, **RULES)
    assert [outcome(later.command(each)) for each in (command, still_asks)] == ["allowed", "asks"]


@pytest.mark.parametrize(
    "command",
    [
        *("rm -rf build", "rm '-rf' build", "chmod +x a", "ls && rm -r a", "sudo rm -r a", "timeout 5 make"),
        *("python3", "python3 a.py", "python3.11 a.py", "/usr/bin/python a.py", ".venv/bin/python3.13t a.py"),
        *(
            "node a.js",
            "bash a.sh",
            "perl5.36 a",
            "ruby a",
            "awk 1 a",
            "sed p a",
            "sqlite3 a.db",
            "Rscript a",
        ),
        *(
            "uv run a.py",
            "uv tool run a",
            "npx a",
            "npm exec a",
            "npm x a",
            "npm run a",
            "poetry run a",
            "yarn node a",
        ),
        *("env python3 a.py", "nohup node a.js", "env uv run a", "xargs sed p", "docker exec box ls"),
    ],
)
def test_always_for_an_option_or_an_interpreter_is_exact(command):
    grants, person, rules = EphemeralGrants(), Person("always"), {"bash": ["ls", "env"]}
    assert outcome(gate(person, grants, allow=rules).command(command)) == "allowed"
    assert person.asked[0].detail["suggestedPattern"] == command
    later = gate(Person(), grants, allow=rules)
    assert [outcome(later.command(each)) for each in (command, f"{command} /")] == ["allowed", "asks"]


@pytest.mark.parametrize("command", ["git status", "cat a.py", "env make all", "shellcheck a", "make"])
def test_always_for_another_command_is_a_prefix(command):
    grants = EphemeralGrants()
    assert outcome(gate(Person("always"), grants).command(command)) == "allowed"
    assert outcome(gate(Person(), grants).command(f"{command} -x more")) == "allowed"


def test_always_grants_nothing_for_a_command_that_cannot_be_proven():
    grants = EphemeralGrants()
    assert outcome(gate(Person("always"), grants).command("cat $(ls)")) == "allowed"
    assert [outcome(gate(Person(), grants).command(each)) for each in ("cat $(ls)", "cat x")] == ["asks"] * 2


@pytest.mark.parametrize("rule", ["", " ", "ls | sort", "ls > x", "*"])
def test_an_odd_allow_rule_is_no_prefix(rule):
    assert outcome(gate(Person(), allow={"bash": [rule]}).command("ls")) == "asks"
