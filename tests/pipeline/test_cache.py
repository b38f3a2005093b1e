import json
import os
import pickle
import random
import subprocess

import pytest

from b4c.cli.compiled import Compiled
from b4c.output.bundle import LEDGER
from b4c.pipeline import cache
from b4c.pipeline.cache import Cache
from b4c.pipeline.stages import compile_app
from b4c_targets.target import load_target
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


WORKFLOW = "async def workflow(input: {}, ctx):\n    return 1\n"
MODEL = "from pydantic import BaseModel\n\nclass {}(BaseModel):\n    {}: int = 0\n\n"
LATE = "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from decimal import {0}\n"
EDITS = {
    "src/app/a/index.py": [
        agent(),
        agent('description="One"'),
        agent('description="Two"') + 'expose = ["mcp"]\n',
        agent('description="Six"') + 'expose = ["mcp"]\n',
        agent('system_prompt="Call the `gone` tool."'),
    ],
    "src/app/a/tools/own.py": [
        None,
        tool("own"),
        tool("own").replace("Do it", "Go on"),
        tool("own", "x: int") + "# one\n",
        tool("own", "x: str") + "# two\n",
        LATE.format("Decimal") + tool("own", "x: 'Decimal'"),
        "from lib.limits import LEAST\n" + tool("own"),
    ],
    "src/app/a/tools/plain.py": [None, tool("plain")],
    "src/app/a/state.py": [None, MODEL.format("State", "a"), MODEL.format("State", "b")],
    "src/app/a/plan.md": [None, "- [ ] one\n", "- [ ] two\n"],
    "src/app/[id]/index.py": [
        None,
        agent(),
        MODEL.format("Order", "a") + WORKFLOW.format("Order"),
        MODEL.format("Order", "b") + WORKFLOW.format("Order"),
    ],
    "src/lib/limits.py": ["MOST = 5\n", "MOST = 6\n", "MOST = LEAST = 7\n"],
    "src/lib/data.txt": [None, "one", "two"],
    "b4_config.py": [None, "from b4run import Config\nconfig = Config()\n"],
    "pyproject.toml": [None, '[project]\nname = "one"\n', '[project]\nname = "two"\n'],
}


@pytest.mark.parametrize("target", ["server", "langgraph"])
def test_any_series_of_edits_and_accidents_gives_the_bundle_of_a_cold_build(make_app, target):
    app, chance, builds = make_app(FILES), random.Random(target), 0
    root, out = str(app.root), app.root / "out"
    for _ in range(50):
        path = chance.choice(list(EDITS))
        (app.root / path).unlink(missing_ok=True)
        if (content := chance.choice(EDITS[path])) is not None:
            app.write({path: content})
        if builds and chance.random() < 0.5:
            names = [
                "b4_manifest.py",
                "b4_schemas.json",
                "requirements.txt",
                "tools/plain.py",
                "b4run/spec.py",
            ]
            victim = chance.choice([app.root / ".b4/cache/analysis", *(out / name for name in names)])
            if victim.exists() and (before := victim.read_bytes()):
                victim.write_bytes(chance.choice([before[:-9], before[:-9] + b"#" * 9]))
                if chance.random() < 0.3:
                    victim.unlink()

        warm, cold = Compiled(root, [target]), Compiled(root, [target], use_cache=False)
        assert (warm.app, warm.diagnostics) == (cold.app, cold.diagnostics)
        if warm.has_errors:
            continue
        warm.bundle(target, str(out)).write()
        warm.stubs().write()
        assert not any(cold.stubs().compare())
        if chance.random() < 0.8:  # or else the build was interrupted here
            warm.cache.save()
        builds += 1
        assert {path: content for path, content in contents(out).items() if path != LEDGER} == {
            path: content if isinstance(content, bytes) else (app.root / content.path).read_bytes()
            for path, content in load_target(target).emit(cold.app).items()
        }
    assert builds > 15


def test_an_edit_to_a_tool_or_a_prompt_renders_no_template(make_app, monkeypatch):
    app = make_app(FILES)
    app.build()
    app.write(
        {"src/tools/plain.py": tool("plain", "x: int"), "src/app/a/index.py": agent('system_prompt="Hi"')}
    )
    monkeypatch.delattr("b4c_targets.render._environment")
    written = Compiled(str(app.root)).bundle("server", str(app.root / ".b4/build/server")).write()
    assert written.changed == ["app/a/index.py", "b4_schemas.json", "tools/plain.py"]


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


def test_git_ignores_local_data_in_a_project_that_does_not_list_it(make_app):
    app = make_app({**FILES, ".b4/data/b4.sqlite": "", ".b4/local/run/server.py": "", ".b4/build/a": ""})
    compile_and_save(app)
    subprocess.run(["git", "init", "-q"], cwd=app.root, check=True)
    listed = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard", ".b4"], cwd=app.root)
    assert listed.split() == [b".b4/build/a"]


def test_a_cache_cannot_run_code(make_app, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    app, payload = make_app(FILES), pickle.dumps(MakesAFolder())
    app.write({".b4/cache/analysis": Cache(str(app.root))._header([payload]) + payload})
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
