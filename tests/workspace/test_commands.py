import asyncio
import subprocess
import threading

import pytest

from b4run.workspace import BackendContext, LocalExec, with_exec_logging
from tests.support.server import until

CHILD = "sleep 300 & echo $! > pid.tmp; mv pid.tmp pid"


@pytest.fixture
def ctx(root):
    return BackendContext(str(root), "t", threading.Event())


def run(command, ctx, **options):
    return asyncio.run(LocalExec(**options).run_command(command, ctx))


def child_ended(root):
    command = ["ps", "-o", "stat=", "-p", (root / "pid").read_text().strip()]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()[:1] in ("", "Z")


def test_a_result(ctx, root):
    result = run("pwd; cat; printf '\\377' >&2; exit 3", ctx)
    assert result == {"stdout": f"{root}\n", "stderr": "\ufffd", "exit_code": 3}


def test_the_environment_is_small(ctx, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "private")
    monkeypatch.setenv("PATH", ".::/usr/bin:/bin")
    result = run('echo "$DATABASE_URL|$PATH|$EXTRA"', ctx, env={"EXTRA": "1"})
    assert result["stdout"] == "|/usr/bin:/bin|1\n"


def test_long_output_keeps_its_ends(ctx):
    stdout = run("echo first; yes | head -c 5000000; echo last", ctx, max_output_bytes=100)["stdout"]
    assert stdout.startswith("first") and stdout.endswith("last\n") and len(stdout) < 200
    assert "4,999,911 bytes" in stdout


def test_a_background_child_ends_with_the_call(ctx, root):
    assert run(f"{CHILD}; echo done", ctx)["stdout"] == "done\n"
    assert until(lambda: child_ended(root))


@pytest.mark.parametrize("command", ["sleep 300", "yes", "exec >&- 2>&-; sleep 300"])
def test_the_time_limit(ctx, command):
    result = run(command, ctx, timeout_seconds=0.1)
    assert result["exit_code"] == 124 and "timed out" in result["stderr"]


@pytest.mark.parametrize("by_event", [False, True])
def test_a_cancel_kills_the_group(ctx, root, by_event):
    async def cancel():
        task = asyncio.create_task(LocalExec().run_command(f"{CHILD}; wait", ctx))
        await asyncio.to_thread(until, (root / "pid").exists)
        (ctx.cancelled.set if by_event else task.cancel)()
        await asyncio.wait([task])

    asyncio.run(cancel())
    assert until(lambda: child_ended(root))


def test_logging(ctx, capsys):
    assert asyncio.run(with_exec_logging()(LocalExec()).run_command("echo hi", ctx))["stdout"] == "hi\n"
    assert capsys.readouterr().err == "workspace: run_command ['echo hi']\n"
