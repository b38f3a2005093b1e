"""`BubblewrapSandbox`, against the real bwrap."""

import asyncio
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import uvloop

from b4run.api.backends import BackendContext
from b4run.errors import B4Error
from b4run.sandbox import BubblewrapSandbox, SandboxPolicy
from b4run.sandbox.bubblewrap import walls
from b4run.sandbox.conformance import CHECKS
from b4run.sandbox.shell import supervised
from b4run.workspace.files import LocalFilesystem
from tests.support.apps import REPOSITORY, App, agent
from tests.support.programs import missing

NAME = "b4-" + "0" * 40
CTX = BackendContext("/workspace", "thread", threading.Event())


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    if not shutil.which("bwrap"):
        missing("bwrap")
    monkeypatch.setenv("B4_DATA_DIR", str(tmp_path / "data"))
    return tmp_path / "data"


def acquire(**policy):
    return asyncio.run(BubblewrapSandbox().acquire(NAME, SandboxPolicy(**{"network": "deny", **policy})))


def run(command, **policy):
    return asyncio.run(acquire(**policy).exec.run_command(command, CTX))


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_conformance(check, data):
    asyncio.run(check(BubblewrapSandbox()))
    assert not list(data.glob("sandboxes/*"))


def test_conformance_catches_a_provider_that_keeps_files():
    class Hoarder(BubblewrapSandbox):
        destroy = BubblewrapSandbox.release

    check = next(check for check in CHECKS if check.__name__ == "files_last_until_destroy")
    with pytest.raises(AssertionError, match="after destroy"):
        asyncio.run(check(Hoarder()))


def test_the_host_is_out_of_sight(data, monkeypatch):
    monkeypatch.setenv("API_KEY", "from-the-server")
    hidden = f"{data} {__file__} /etc/shadow /etc/ssl/private /home /opt /usr/src /var /run /sys"
    done = run(f"ls -d {hidden}; cat /proc/[0-9]*/environ | grep -c from-the-server; id -un; echo $$")
    assert done["stdout"].split() == ["0", "sandbox", "2"]
    done = run("for d in / /usr/bin /etc /dev /tmp .; do [ -w $d ] && echo $d; done; cat /proc/self/status")
    assert done["stdout"].startswith("/tmp\n.\nName:")
    assert "CapEff:\t0000000000000000" in done["stdout"] and "NoNewPrivs:\t1" in done["stdout"]
    run("touch made")
    assert (data / "sandboxes" / NAME / "workspace/made").stat().st_uid != 0


def test_an_app_in_a_system_folder_is_hidden(monkeypatch):
    app = Path("/usr/share/doc")
    assert run(f"ls {app}")["stdout"]
    monkeypatch.chdir(app)
    assert run(f"ls {app}") == {"stdout": "", "stderr": "", "exit_code": 0}


def test_a_link_does_not_lead_to_the_host(tmp_path):
    (secret := tmp_path / "host" / "secret").parent.mkdir()
    secret.write_text("host")
    run(f"ln -s {secret.parent} out; mkdir locked; touch locked/file; chmod 0 locked .")
    files = acquire().filesystem
    with pytest.raises(FileNotFoundError):
        asyncio.run(files.read_file("/workspace/out/secret", CTX))
    with pytest.raises(OSError):
        asyncio.run(files.write_file("/workspace/out/secret", "changed", CTX))
    asyncio.run(BubblewrapSandbox().destroy(NAME))
    assert secret.read_text() == "host"


def test_files_behave_as_local_ones(data):
    run(r"mkdir d; echo hi >f; printf '\377' >bin; mkfifo pipe; ln -s f link; echo >x; chmod 755 x")
    local = data / "local"
    subprocess.run(["cp", "-a", data / "sandboxes" / NAME / "workspace", local], check=True)

    async def outcomes(files, root):
        found = []
        for method in ("read_file", "list_dir", "real_path", "touch_file", "write_file", "remove_file"):
            for name in ("d", "pipe", "link", "f/under", "f", "bin", "none", "n" * 300):
                more = ["text"] if method == "write_file" else []
                try:
                    result = await getattr(files, method)(f"{root}/{name}", *more, CTX)
                except (OSError, B4Error) as error:
                    result = "OSError" if more and name == "f/under" else type(error).__name__
                found.append((method, name, str(result).replace(root, "")))
        await files.write_file(f"{root}/x", "four", CTX)
        return [*found, (await files.stat_file(f"{root}/x", CTX)).size]

    expected = asyncio.run(outcomes(LocalFilesystem(), str(local)))
    assert asyncio.run(outcomes(acquire().filesystem, "/workspace")) == expected
    assert run("stat -c %a x")["stdout"] == "755\n"


def test_tmp_lasts_until_release():
    run("echo kept >/tmp/note")
    assert run("cat /tmp/note")["stdout"] == "kept\n"
    asyncio.run(BubblewrapSandbox().release(NAME))
    assert run("ls /tmp")["stdout"] == ""


@pytest.mark.parametrize(("network", "code"), [("allow", 0), ("deny", 1)])
def test_network(network, code):
    with socket.create_server(("127.0.0.1", 0)) as server:
        done = run(f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}", network=network)
    assert done["exit_code"] == code


def test_memory_is_limited_for_one_process_and_for_all():
    take = "dd if=/dev/zero bs={}M count=1"
    assert run(f"{take.format(20)} >/dev/null", memory_mb=48)["exit_code"] == 0
    assert "memory" in run(f"{take.format(64)} >/dev/null", memory_mb=48)["stderr"]
    done = run(f"for i in 1 2 3 4; do {take.format(20)} | sleep 10 & done; wait", memory_mb=48)
    assert done["exit_code"] == 137 and "more than 48 MB" in done["stderr"]


def test_processes_are_limited():
    command = "sh -c 'for i in $(seq 20); do sleep 10 & done'"
    assert run(command)["exit_code"] == 0
    assert "fork" in run(command, pids_limit=10)["stderr"]


def test_commands_end_with_the_server(data):
    script = f"""
import asyncio, threading
from b4run.sandbox import BubblewrapSandbox, SandboxPolicy
from b4run.api.backends import BackendContext
handle = asyncio.run(BubblewrapSandbox().acquire({NAME!r}, SandboxPolicy(network="deny")))
ctx = BackendContext("/workspace", "thread", threading.Event())
asyncio.run(handle.exec.run_command("exec 9>lock; flock 9; touch begun; sleep 60", ctx))
"""
    workspace = data / "sandboxes" / NAME / "workspace"
    with subprocess.Popen([sys.executable, "-c", script]) as server:
        while not (workspace / "begun").exists():
            assert server.poll() is None
            time.sleep(0.02)
        server.kill()
    assert subprocess.run(["flock", "-w", "20", workspace / "lock", "true"], check=False).returncode == 0


def test_preflight_names_what_it_cannot_enforce(data):
    policy = SandboxPolicy(cpus=1, disk_gb=1, no_new_privileges=False)
    result = asyncio.run(BubblewrapSandbox().preflight(policy))
    assert result.ok and not data.exists()
    for word, warning in zip(("cpus", "disk_gb", "no_new_priv"), result.warnings, strict=True):
        assert word in warning
    assert asyncio.run(BubblewrapSandbox().preflight(SandboxPolicy(network="deny"))).warnings == ()


@pytest.mark.parametrize(
    ("asked", "seen"),
    [(True, "1000 1000 sandbox"), (False, "0 0 root"), ({"uid": 7, "gid": 70000}, "7 70000 sandbox")],
)
def test_the_user_is_the_policys(asked, seen):
    handle = asyncio.run(BubblewrapSandbox().acquire(NAME, SandboxPolicy(run_as_non_root=asked)))
    done = asyncio.run(handle.exec.run_command("echo $(id -u) $(id -g) $(id -un) >who && cat who", CTX))
    assert done["stdout"] == f"{seen}\n"


def test_an_allowlist_opens_nothing():
    policy = SandboxPolicy(network="deny", allowlist=["127.0.0.1"])
    handle = asyncio.run(BubblewrapSandbox().acquire(NAME, policy))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = f"echo >/dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        assert "refused" in asyncio.run(handle.exec.run_command(command, CTX))["stderr"]


def test_the_manuals_example_builds(tmp_path):
    page = (REPOSITORY / "docs/how-to/sandbox.md").read_text()
    example = page.split("```python\n")[1].split("```")[0]
    App(tmp_path, {"b4_config.py": example, "src/app/a/index.py": agent()}).build()


def test_a_bwrap_that_fails_is_an_error(monkeypatch):
    handle, real = acquire(), walls.program
    monkeypatch.setattr(walls, "program", lambda name: real("false" if name == "bwrap" else name))
    with pytest.raises(B4Error, match="B4_E2001"):
        asyncio.run(handle.exec.run_command("true", CTX))
    result = asyncio.run(BubblewrapSandbox().preflight(SandboxPolicy()))
    assert not result.ok and "user namespaces" in result.detail


@pytest.mark.parametrize(
    ("command", "seconds", "sent", "expected"),
    [
        ("cat; echo bad >&2; sleep 60 & exit 3", 60, b"", (b"abc", b"bad\n", 3)),
        ("sleep 60 & sleep 60", 0.2, b"", (b"", b"", 124)),
        ("cat >/dev/null; echo up >&2; sleep 60 & sleep 60", 60, b"\n", (b"", b"", 137)),
    ],
)
def test_a_supervised_program_ends_with_its_children(command, seconds, sent, expected):
    argv = supervised(["sh", "-c", command], stdin_bytes=3, timeout_seconds=seconds)
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0) as process:
        process.stdin.write(b"abc")
        if sent:
            process.stderr.readline()
            process.stdin.write(sent)
        assert (process.stdout.read(), process.stderr.read(), process.wait()) == expected


def test_commands_that_end_before_a_busy_server_writes_their_input():
    sandbox = acquire()

    async def run_many():
        commands = asyncio.gather(*(sandbox.exec.run_command("echo hi", CTX) for _ in range(25)))
        for _ in range(10):
            await asyncio.sleep(0)
            time.sleep(0.05)
        return await commands

    assert [each["stdout"] for each in uvloop.run(run_many())] == ["hi\n"] * 25
