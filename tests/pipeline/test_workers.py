"""Each script runs in a new interpreter, which has yet to import libcst."""

import subprocess
import sys

import pytest

from tests.support.apps import agent
from tests.support.compiler import tool

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers start early only on Linux")

FILES = {
    "b4_config.py": "from b4run import Config\nconfig = Config()\n",
    "src/app/a/index.py": agent(),
    **{f"src/tools/t{n}.py": tool(f"t{n}", f"x: int = {n}") for n in range(120)},
    "src/tools/t0.py": tool("t0") + 'PATTERN = "\\d"\n',  # Python warns of it
    "src/tools/t1.py": tool("t1") + "return\n",
    "src/tools/t2.py": tool("t2") + "X = " + "1 + " * 900 + "1\n",
    "src/tools/t3.py": tool("t3") + "X = " + "a or " * 8_000 + "a\n",
    # A change to another module has some files analysed a second time.
    "src/tools/t4.py": "from lib.names import N\n" + tool("t4", "x: list[int] = N"),
    "src/lib/names.py": "N = [1]\n",
    "src/lib/more.py": "from lib.names import N\nN.append(2)\n",
}
START = """
import multiprocessing, os, sys, threading
from b4c.cli.compiled import Compiled
from b4c.pipeline import workers
workers._worker_limit = lambda: 3
"""


def run(app, script):
    # The output ends only when every process that holds it has gone, so no worker is left behind.
    command = [sys.executable, "-c", START + script]
    done = subprocess.run(command, cwd=app.root, capture_output=True, text=True, timeout=120)
    assert done.stderr == ""
    return done.stdout


def test_forked_and_spawned_workers_give_what_one_process_gives(make_app):
    app = make_app(FILES)
    show = "\neach = Compiled('.')\nprint(each.app, each.diagnostics, 'libcst' in sys.modules, sep='\\n')"
    *alone, loaded = run(app, "workers._worker_limit = lambda: 1" + show).splitlines()
    assert loaded == "True"
    assert [n for n in range(120) if f"src/tools/t{n}.py" in alone[1]] == [1, 3, 4]
    assert run(app, show).splitlines() == [*alone, "False"]
    thread = "threading.Thread(target=threading.Event().wait, daemon=True).start()"
    assert run(app, thread + show).splitlines()[:2] == alone


def test_a_killed_worker_is_reported(make_app):
    script = """
from b4c.errors import EnvironmentFault
from b4c.pipeline.cache import Cache
from b4c.pipeline.stages import compile_app

def kill_after_the_config(reports, count):
    yield from reports
    for worker in multiprocessing.active_children():
        worker.kill()
        worker.join()

try:
    with workers.started_early():
        compile_app(os.getcwd(), Cache(os.getcwd()), kill_after_the_config)
except EnvironmentFault as fault:
    print(fault)
"""
    assert "a compiler process was killed" in run(make_app(FILES), script)


def test_workers_leave_with_a_parent_that_is_killed(make_app):
    script = "with workers.started_early():\n    print(len(multiprocessing.active_children()), flush=True)\n"
    assert run(make_app({}), script + "    os.kill(os.getpid(), 9)") == "1\n"


def test_a_small_app_builds_where_no_process_can_start(make_app):
    script = """
def refuse():
    raise BlockingIOError
os.fork = refuse
print(Compiled('.').summary)
"""
    assert run(make_app({"src/app/a/index.py": agent()}), script) == "1 route\n"


def test_a_file_saved_while_the_config_is_read_is_analysed_again(make_app):
    files = {f"src/tools/t{n}.py": tool(f"t{n}") for n in range(50)} | {"src/routes/a/index.py": agent()}
    config = "from b4run import Config\nconfig = Config(app_dir='src/routes')\n"
    script = """
from b4c.pipeline.cache import Cache
from b4c.pipeline.stages import compile_app

def save_after_the_config(reports, count):
    yield from reports
    for n in range(50) if count == 1 else ():
        with open(f"src/tools/t{n}.py", "a") as file:
            file.write("return\\n")

cache = Cache(os.getcwd())
with workers.started_early():
    compile_app(os.getcwd(), cache, save_after_the_config)
cache.save()
print(Compiled('.').diagnostics == Compiled('.', use_cache=False).diagnostics != [])
"""
    assert run(make_app(files | {"b4_config.py": config}), script) == "True\n"
