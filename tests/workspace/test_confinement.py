"""What a user reaches by answering their own prompts, in an app that has owners and no sandbox."""

import asyncio
import os
import subprocess
import sys
from asyncio import run

import pytest

from b4run.errors import B4Error
from b4run.workspace import LocalExec, confinement, with_exec_logging
from tests.permissions.support import Person, gate, outcome
from tests.workspace.support import caller, workspace

ANN, BOB = caller("user:ann"), caller("user:bob", "u")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Landlock is Linux's")


@pytest.fixture
def make(root, tmp_path, monkeypatch):
    for name in ("data/b4.sqlite", "app/.env", "app/server.py", "home/.aws/credentials", "manuals/a.md"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("manual" if "manuals" in name else "secret")
    monkeypatch.setenv("B4_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path / "app")
    made = []
    yield lambda **backends: made.append(workspace("", backends)) or made[-1]
    for each in made:
        run(each.close())


def bash(app, command, who=BOB, **settings):
    return run(app.run(command, gate(Person("once"), **settings), who))


@on_linux
@pytest.mark.parametrize("backends", [{}, {"exec": with_exec_logging()(LocalExec())}])
def test_a_command_reaches_no_other_owner_and_nothing_of_the_servers(make, root, tmp_path, backends):
    app = make(**backends)
    bash(app, "echo secret > mine", ANN)
    (hers,) = root.rglob("mine")
    paths = [hers, *(tmp_path / each for each in ("data/b4.sqlite", "app/.env", "home/.aws/credentials"))]
    for path in paths:
        done = bash(app, f"cat {path} || ln {path} a || ls {path.parent} || echo x >> {path} || rm {path}")
        assert (done["stdout"], done["exit_code"], path.read_text().strip()) == ("", 1, "secret"), done
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"KEY": "secret", "PATH": os.defpath}) as other:
        assert "Permission denied" in bash(app, f"cat /proc/{other.pid}/environ")["stderr"]
    assert "Permission denied" in bash(app, "ls /dev/shm")["stderr"]
    assert hers.read_text() == "secret\n"  # and the server itself is as free as before


@on_linux
def test_ordinary_work_goes_on_in_a_confined_command(make, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    app = make()
    work = """set -e; mkdir d; echo b > d/a; mv d/a b; cat <(sort b) > /dev/stdout; whoami > /dev/null
        git init -q; git add b; git -c user.name=a -c user.email=a@example.com commit -qm c
        for name in /etc/debian_version /etc/os-release; do  # pip reads them before it installs
            [ ! -e $name ] || cat $name > /dev/null; done
        python -c 'import multiprocessing, ssl, yaml; multiprocessing.Lock()'; touch ~/a; mktemp"""
    done = bash(app, work)
    assert (done["exit_code"], done["stderr"]) == (0, "")
    text, temporary = done["stdout"].split()
    assert text == "b" and not os.path.exists(os.path.dirname(temporary))
    assert bash(app, "git log --format=%s")["stdout"] == "c\n"


@on_linux
def test_path_rules_open_what_they_name_but_never_owners_data(make, root, tmp_path):
    app = make()
    bash(app, "echo secret > mine", ANN)
    rules = {
        "allow": {"readFile": [str(tmp_path), str(tmp_path / "data")], "writeFile": [f"{tmp_path}/manuals/"]},
        "deny": {"readFile": [str(tmp_path / "home")]},
    }
    files = " ".join(str(each) for each in tmp_path.rglob("*") if each.is_file())
    assert bash(app, f"cat {files}; echo new > {tmp_path}/manuals/b.md", **rules)["stdout"] == "manual"
    assert (tmp_path / "manuals/b.md").read_text() == "new\n"


def test_a_command_is_free_with_one_owner_or_if_the_app_says_so(make, tmp_path):
    read = f"cat {tmp_path}/app/.env"
    done = [
        bash(make(), read, caller()),
        bash(make(), read, mode="bypass"),
        bash(make(exec=LocalExec(confine=False)), read),
    ]
    assert [each["stdout"] for each in done] == ["secret"] * 3


@on_linux
def test_a_kernel_without_landlock_runs_no_owners_command(make, root, monkeypatch):
    monkeypatch.setattr(confinement, "_CREATE_RULESET", -1)  # no such system call
    with pytest.raises(B4Error, match="no Landlock"):
        bash(make(), "touch ran")
    assert not list(root.rglob("ran"))


def test_a_link_from_one_command_does_not_lead_anothers_files_out(make, root, tmp_path):
    app = make()

    async def both():
        wait = "mkdir d; echo mine > d/server.py; until test -e go; do sleep 0.02; done"
        first = asyncio.create_task(app.run(wait, gate(Person("once")), BOB))
        while not (made := list(root.glob(".b4-private/checkouts/*/workspace/d"))):
            await asyncio.sleep(0.01)
        await app.run(f"ln -s {tmp_path}/app d", gate(Person("once")), BOB)
        (made[0].parent / "go").touch()
        await first

    run(both())
    assert (tmp_path / "app/server.py").read_text() == "secret"
    assert bash(app, "cat d/server.py")["stdout"] == "mine\n"


def test_a_user_cannot_approve_the_servers_code_or_secrets(make, tmp_path):
    app = make()
    fs = app.fs(gate(Person()), BOB)
    for path in ("../app/.env", "../app/server.py", "../home/.aws/credentials", "/etc/hosts", os.__file__):
        calls = (fs.read_file(path), fs.list_dir(path), fs.write_file(path, ""))
        assert [*map(outcome, calls)] == ["denied"] * 3, path
    assert outcome(fs.read_file("../manuals/a.md")) == "asks"
    assert outcome(app.fs(gate(Person()), caller()).read_file("../app/.env")) == "asks"
    allowed = app.fs(gate(allow={"readFile": [str(tmp_path / "app/server.py")]}), BOB)
    assert run(allowed.read_file("../app/server.py")) == "secret"
