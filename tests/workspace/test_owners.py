import asyncio
import os
import random
import subprocess
from asyncio import run

import pytest

from b4run.capabilities.workspace import WorkspaceTools
from b4run.workspace import LocalExec, LocalFilesystem, commands
from tests.permissions.support import Person, gate, outcome
from tests.workspace.support import DictFiles, caller, workspace

ANN, BOB = caller("user:../ann\0"), caller("user:bob", "u")


class Owners:
    def __init__(self, backends=None, **options):
        self.workspace = workspace("", backends, **options)

    def fs(self, who):
        return self.workspace.fs(gate(mode="bypass"), who)

    def read(self, who, path):
        try:
            return run(self.fs(who).read_file(path))
        except FileNotFoundError:
            return None

    def start(self, who, command):
        return self.workspace.run(command, gate(mode="bypass"), who)

    def bash(self, who, command):
        done = run(self.start(who, command))
        assert done["exit_code"] == 0, done
        return done["stdout"]


@pytest.fixture
def make(root):
    (root / "corpus").mkdir()
    (root / "corpus/a.md").write_text("shared")
    (root / "AGENTS.md").write_text("Be brief.")
    made = []
    yield lambda *args, **options: made.append(Owners(*args, **options)) or made[-1]
    for each in made:
        run(each.workspace.close())


@pytest.fixture
def app(make):
    return make()


def holders(folder, text):
    return [each for each in folder.rglob("*") if each.is_file() and text.encode() in each.read_bytes()]


def test_writes_are_the_owners(app, root):
    (root / "corpus/a.md").chmod(0o750)
    for path in ("AGENTS.md", root / "corpus/a.md", "corpus/b.md"):
        run(app.fs(ANN).write_file(path, "ann's"))
    assert [app.read(who, "corpus/a.md") for who in (ANN, BOB)] == ["ann's", "shared"]
    assert [run(app.fs(who).list_dir("corpus")) for who in (ANN, BOB)] == [["a.md", "b.md"], ["a.md"]]
    assert run(app.fs(BOB).list_dir()) == ["AGENTS.md", "corpus"]
    prompts = [run(WorkspaceTools(workspace(by=who)).prompt({}, ())) for who in (ANN, BOB)]
    assert prompts == ["# Memory\n\nann's", "# Memory\n\nBe brief."]
    app.bash(ANN, "test -x corpus/a.md")
    for path, error in {"corpus": IsADirectoryError, "AGENTS.md/x": NotADirectoryError}.items():
        with pytest.raises(error):
            run(app.fs(BOB).write_file(path, ""))


def test_no_path_or_answer_reaches_another_owner_or_the_servers_data(app, root, tmp_path, monkeypatch):
    monkeypatch.setenv("B4_DATA_DIR", str(tmp_path))
    for name in ("b4.sqlite", "backup"):
        (tmp_path / name).write_text("secret")
    run(app.fs(ANN).write_file("mine", "secret"))
    (hers,) = holders(root, "secret")
    (root / "shared-link").symlink_to(hers)
    app.bash(
        BOB, f"ln -s {hers.parent} folder; ln -s ../{hers.parent.name}/mine beside; ln -sf {hers} AGENTS.md"
    )
    inside = hers.relative_to(root)
    paths = [
        hers,
        inside,
        f"../workspace/{inside}",
        str(inside).upper(),
        f"/proc/self/root{hers}",
        "shared-link",
    ]
    paths += ["folder/mine", "beside", ".b4-private", "../b4.sqlite", "../backup", "/proc/self/environ"]
    for each in (gate(Person("once")), gate(allow={"readFile": ["/"]}), gate(mode="bypass")):
        fs = app.workspace.fs(each, BOB)
        for path in paths:
            calls = (fs.read_file(path), fs.list_dir(path), fs.write_file(path, ""))
            assert [*map(outcome, calls)] == ["denied"] * 3, path
    assert run(WorkspaceTools(workspace(by=BOB)).prompt({}, ())) == ""
    alone = app.fs(caller())
    assert [outcome(alone.read_file(each)) for each in ("../b4.sqlite", "../backup")] == ["denied", "allowed"]


def test_a_name_like_an_outputs_does_not_write_to_the_shared_folder(app):
    run(app.fs(BOB).write_file(f"bobs words/tool-outputs/x-{BOB.output_prefix}{'0' * 24}.txt", ""))
    assert run(app.fs(ANN).list_dir()) == ["AGENTS.md", "corpus"]


def test_a_path_outside_still_asks(app, root):
    fs = app.workspace.fs(gate(person := Person("once")), ANN)
    run(fs.write_file("../out", "x"))
    assert (person.asked[0].detail["path"], (root.parent / "out").read_text()) == (
        str(root.parent / "out"),
        "x",
    )


def test_a_command_sees_one_folder_and_changes_only_its_owners(app, root):
    (root / "absolute").symlink_to(root / "corpus/a.md")
    run(app.fs(ANN).write_file("corpus/b.md", " and mine"))
    assert app.bash(ANN, "cat corpus/*; echo ! >> absolute; mv AGENTS.md old") == "shared and mine"
    assert [app.read(ANN, each) for each in ("absolute", "AGENTS.md", "old")] == [
        "shared!\n",
        None,
        "Be brief.",
    ]
    assert run(app.fs(ANN).list_dir()) == ["absolute", "corpus", "old"]
    assert app.bash(BOB, "ls -A; cat corpus/*") == "AGENTS.md\nabsolute\ncorpus\nshared"
    folder = app.bash(ANN, "pwd").strip()
    assert (app.read(ANN, f"{folder}/old"), app.bash(ANN, "pwd").strip()) == ("Be brief.", folder)
    (root / "AGENTS.md").write_text("Be newer.")
    assert app.bash(BOB, "cat AGENTS.md") == "Be newer."


def test_a_change_that_keeps_the_size_and_the_time_does_not_reach_the_next_owner(app):
    app.bash(ANN, "cp -p corpus/a.md t; printf secret > corpus/a.md; touch -r t corpus/a.md")
    assert [app.bash(who, "cat corpus/a.md") for who in (BOB, ANN)] == ["shared", "secret"]


def test_what_is_written_after_a_command_has_ended_does_not_reach_the_next_owner(app, root):
    app.bash(ANN, "true")
    (idle,) = root.glob(".b4-private/checkouts/*/workspace")
    (idle / "corpus/late").write_text("secret")
    assert app.bash(BOB, "ls corpus") == "a.md\n" and not holders(root, "secret")


@pytest.mark.parametrize("seed", range(3))
def test_each_owner_sees_what_a_folder_of_their_own_would_hold(app, root, tmp_path, seed):
    chance = random.Random(seed)
    folders = {who: tmp_path / who.thread_id for who in (ANN, BOB)}
    for folder in folders.values():
        subprocess.run(["cp", "-r", root, folder], check=True)
    names = ["corpus", "corpus/a.md", "corpus/b", "AGENTS.md", "x", "x/a.md"]
    forms = [
        "echo {n} >> {a}",
        "rm -r {a}",
        "mv {a} {b}",
        "mkdir {a}",
        "cp -r {a} {b}",
        "rm -r {a}; echo > {a}",
    ]
    for n in range(30):
        who, (a, b) = chance.choice([ANN, BOB]), chance.sample(names, 2)
        command = (
            chance.choice(forms).format(n=n, a=a, b=b)
            + "; export LC_ALL=C; find . | sort; grep -r '' . | sort"
        )
        plain = subprocess.run(["bash", "-c", command], cwd=folders[who], capture_output=True, text=True)
        assert app.bash(who, command) == plain.stdout, command
        for path in (folders[who], *folders[who].rglob("*")):
            name = path.relative_to(folders[who])
            if path.is_dir():
                assert run(app.fs(who).list_dir(name)) == sorted(os.listdir(path)), command
            else:
                assert app.read(who, name) == path.read_text(), command
    assert (root / "corpus/a.md").read_text() == "shared"


def test_commands_at_once_all_count_and_wait_when_copies_are_dear(app, root, monkeypatch):
    monkeypatch.setattr(commands, "_COPIED_BYTES", 0)

    async def all_of_them():
        count = "ls ../.. | wc -l"
        return await asyncio.gather(*(app.start(ANN, f"touch {n}; {count}") for n in range(10)))

    assert max(int(each["stdout"]) for each in run(all_of_them())) <= 4
    assert run(app.fs(ANN).list_dir()) == [*map(str, range(10)), "AGENTS.md", "corpus"]


def test_a_cancelled_command_keeps_what_it_wrote(app, tmp_path):
    async def cancel():
        task = asyncio.create_task(app.start(ANN, f"echo half > made; touch {tmp_path}/begun; sleep 60"))
        while not (tmp_path / "begun").exists():
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])

    run(cancel())
    assert [app.read(who, "made") for who in (ANN, BOB)] == ["half\n", None]


def test_shared_writes(make, root):
    app = make(is_shared=True)
    (root / "tool-outputs").mkdir()
    (root / f"tool-outputs/big-{ANN.output_prefix}{'0' * 24}.txt").write_text("secret")
    run(app.fs(ANN).write_file("a", "one"))
    assert app.bash(BOB, "grep -r secret .; cat a; echo two > b; rm -r corpus tool-outputs") == "one"
    assert (app.read(ANN, "b"), (root / "corpus").exists()) == ("two\n", False)
    assert app.bash(ANN, "cat tool-outputs/*") == "secret"


def test_an_owners_files_are_forgotten_with_what_a_crash_left(app, root):
    app.bash(ANN, "mkdir d; echo secret > d/a; rm AGENTS.md")
    (left := root / ".b4-private/checkouts/dead-0/workspace").mkdir(parents=True)
    (left / "a").write_text("secret")
    run(app.workspace.forget(ANN, with_files=True))
    assert (holders(root, "secret"), os.listdir(root / ".b4-private/owners")) == ([], [])
    assert app.bash(ANN, "ls") == "AGENTS.md\ncorpus\n"


def test_a_backend_with_only_the_needed_methods(make):
    app = make({"filesystem": (backend := DictFiles({"corpus/a.md": "stored"}))})
    run(app.fs(ANN).write_file("corpus/a.md", "secret"))
    assert [app.read(who, "corpus/a.md") for who in (ANN, BOB)] == ["secret", "stored"]
    assert run(app.fs(BOB).list_dir()) == ["corpus"]
    run(app.workspace.forget(ANN, with_files=True))
    assert sorted(backend.files.values()) == ["", "stored"]


def test_a_failing_backend_is_not_taken_for_a_missing_file(make):
    class Failing(LocalFilesystem):
        async def read_file(self, path, ctx, *, max_bytes=None):
            if (text := await super().read_file(path, ctx)) == "mine":
                raise ConnectionError
            return text

    app = make({"filesystem": Failing()})
    run(app.fs(ANN).write_file("AGENTS.md", "mine"))
    with pytest.raises(ConnectionError):
        app.read(ANN, "AGENTS.md")


@pytest.mark.parametrize("is_remote", [False, True])
def test_an_apps_own_pair_of_backends(make, root, tmp_path, is_remote):
    machine = str(tmp_path / "machine") if is_remote else ""
    if is_remote:
        os.makedirs(machine + str(root.parent))
        subprocess.run(["cp", "-r", root, machine + str(root)], check=True)

    class Files:
        async def real_path(self, path, ctx):
            return os.path.realpath(machine + path).removeprefix(machine)

        def __getattr__(self, name):
            method = getattr(LocalFilesystem(), name)
            return lambda path, *args, **options: method(machine + path, *args, **options)

    class Exec:
        async def run_command(self, command, ctx):
            return await LocalExec().run_command(
                command, ctx._replace(workspace_root=machine + ctx.workspace_root)
            )

    app = make({"filesystem": Files(), "exec": Exec()})
    run(app.fs(ANN).write_file("mine", "secret"))
    run(app.fs(ANN).write_file(f"tool-outputs/big-{ANN.output_prefix}{'0' * 24}.txt", "big"))
    assert app.bash(ANN, "cat mine corpus/a.md tool-outputs/*; echo secret >> AGENTS.md") == "secretsharedbig"
    assert app.bash(BOB, "find . -type f | sort | xargs cat") == "Be brief.shared"
    assert app.read(ANN, "AGENTS.md") == "Be brief.secret\n"
    run(app.workspace.close())
    assert len(holders(tmp_path / "machine" if is_remote else root, "shared")) == 1
    run(app.workspace.forget(ANN, with_files=True))
    assert holders(tmp_path, "secret") == []
