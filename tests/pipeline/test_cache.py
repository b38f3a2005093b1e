import json
import os
import pickle
import random
import subprocess

import pytest

from b4c.pipeline import cache
from b4c.pipeline.cache import Cache
from b4c.pipeline.stages import compile_app
from tests.support.apps import BIN, agent
from tests.support.compiler import contents, diagnose, tool

FILES = {
    "src/app/a/index.py": agent(),
    "src/lib/limits.py": "MOST = 50\n",
    "src/tools/plain.py": tool("plain"),
    "src/tools/rows.py": "from pydantic import Field\nfrom lib.limits import MOST\n"
    + tool("rows", "n: int = Field(le=MOST)"),
}


def compile_and_save(app):
    """The result, and how many files had to be analysed for it."""
    analysed = []
    kept = Cache(str(app.root))
    result = compile_app(str(app.root), kept, lambda reports, count: analysed.append(count) or reports)
    kept.save()
    return result, sum(analysed)


def test_only_what_an_edit_touches_is_analysed_again(make_app):
    app = make_app(FILES)
    assert [compile_and_save(app)[1] for _ in range(2)] == [4, 0]
    app.write({"src/lib/limits.py": "MOST = 70\n"})
    result, analysed = compile_and_save(app)
    assert analysed == 2
    assert '"maximum": 70' in result.app.routes[0].tools[1].parameters.json


def test_a_module_that_changes_another_has_only_its_readers_analysed_again(make_app):
    app = make_app(FILES)
    compile_and_save(app)

    def after(source):
        path = app.root / "src/lib/plugin.py"
        path.unlink() if source is None else path.write_text(source)
        result, analysed = compile_and_save(app)
        assert compile_and_save(app) == (result, 0)
        return result.app.routes[0].tools[1].parameters.deferred, analysed

    change = "from . import limits\nlimits.MOST = 9\n"
    assert after(change) == (True, 2)
    assert after(change + "# edited\n") == (True, 1)
    assert after("from . import limits\n") == (False, 2)
    assert after(change) == (True, 2)
    assert after(None) == (False, 1)


def test_an_edit_that_keeps_the_size_and_the_time(make_app, monkeypatch):
    monkeypatch.setattr(cache, "_SETTLING_NANOSECONDS", 0)
    app = make_app(FILES)
    path = app.root / "src/lib/limits.py"
    before = path.stat()
    compile_and_save(app)
    path.write_text("MOST = 70\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert '"maximum": 70' in compile_and_save(app)[0].app.routes[0].tools[1].parameters.json


def test_any_series_of_edits_gives_what_a_cold_build_gives(make_app):
    versions = {
        "src/lib/limits.py": [None, "MOST = 5\n", "from .base import *\n", "MOST = (\n"],
        "src/lib/limits/__init__.py": [None, None, "MOST = 7\n"],
        "src/lib/base.py": [None, "MOST = 8\n", "OTHER = 1\n"],
        "src/lib/__init__.py": [None, ""],
        "src/lib/plugin.py": [None, "import lib.limits\nlib.limits.MOST = 1\n", "import lib.limits\n"],
        "src/pydantic.py": [None, None, None, "Field = None\n"],
        "pyproject.toml": [None, '[project]\nrequires-python = ">=3.25"\n'],
    }
    app, chance = make_app(FILES), random.Random(0)
    for _ in range(80):
        path = chance.choice(list(versions))
        (app.root / path).unlink(missing_ok=True)
        if (content := chance.choice(versions[path])) is not None:
            app.write({path: content})
        assert compile_and_save(app)[0] == compile_app(str(app.root), Cache(str(app.root), load=False))


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-20], lambda b: b.replace(b"Do it", b"Go on")]
)
def test_a_damaged_cache_is_rebuilt(make_app, damage):
    app = make_app(FILES)
    first = contents(app.build())
    file = app.root / ".b4/cache/analysis"
    file.write_bytes(damage(file.read_bytes()))
    assert contents(app.build()) == first
    assert compile_and_save(app)[1] == 0


def test_a_cache_cannot_run_code(make_app, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    app, payload = make_app(FILES), pickle.dumps(MakesAFolder())
    app.write({".b4/cache/analysis": Cache(str(app.root))._header(payload) + payload})
    app.build()
    assert not (tmp_path / "ran").exists()


def test_workers_give_what_one_process_gives(make_app, monkeypatch):
    app = make_app({**FILES, **{f"src/tools/t{n}.py": tool(f"t{n}", f"x: int = {n}") for n in range(100)}})
    in_parallel = app.routes()["/a#agent"]["tools"]
    monkeypatch.setattr("b4c.pipeline.workers._MOST_WORKERS", 1)
    alone = compile_and_save(app)[0].app.routes[0].tools
    assert [each.name for each in alone] == [each["name"] for each in in_parallel]
    assert app.routes()["/a#agent"]["tools"] == in_parallel


def test_files_checked_while_libcst_loads_give_the_same_results(make_app):
    files = {f"src/tools/t{n}.py": tool(f"t{n}", f"x: int = {n}") for n in range(100)}
    files["src/tools/t0.py"] += 'PATTERN = "\\d"\n'  # Python warns of it
    files["src/tools/t1.py"] += "return\n"
    files["src/tools/t10.py"] += "X = " + "1 + " * 900 + "1\n"
    files["src/tools/t11.py"] = "N = [1]\nN.append(2)\n" + tool("t11", "x: list[int] = N")
    app = make_app({**FILES, **files})
    command = [BIN / "b4c", "check", "--json"]  # a new interpreter, which has yet to import libcst
    result = subprocess.run(command, cwd=app.root, capture_output=True, text=True)
    found = [(each["code"], each["file"]) for each in json.loads(result.stdout)["diagnostics"]]
    assert (result.stderr, [file for _, file in found]) == ("", ["src/tools/t1.py", "src/tools/t11.py"])
    assert found == diagnose(app)
