"""Each project is moved and built, and its graphs must then find their own code and data in the bundle."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.apps import App

# Each graph is a factory that is never called here: the test reads the value beside it.
GRAPH = "\ndef graph():\n    raise NotImplementedError\n\ngraph.says = WORD\n"
HERE = "from pathlib import Path\nHERE = Path(__file__).parent\n"
PACKAGE = '[project]\nname = "{}"\nversion = "1"\n[build-system]\nrequires = ["hatchling"]\n'

PROJECTS = {
    "imports from src": {"src/one.py": "from src.words import WORD", "src/words.py": "WORD = 'one'"},
    "relative imports in src": {"src/one.py": "from .types import WORD", "src/types.py": "WORD = 'one'"},
    "both spellings": {
        "src/shop/one.py": "from shop.words import WORD",
        "src/shop/words.py": "from src.base import WORD",
        "src/base.py": "WORD = 'one'",
    },
    "the names that b4c gives a meaning": {
        "src/one.py": "from middleware import WORD",
        "src/middleware.py": "from lifespan import WORD",
        "src/lifespan.py": "from api import WORD",
        "src/api.py": "import starlette\nWORD = 'one'",
    },
    "a module in src and one at the root": {
        "one.py": "from words import WORD",
        "words.py": "WORD = 'one'",
        "src/words.py": "WORD = 'wrong'",
    },
    "graphs in files of one name": {"my-one/agent.py": "WORD = 'one'", "src/agent.py": "WORD = 'two'"},
    "graphs in packages of one name": {
        **{f"{id}/src/agent/graph.py": "from .words import WORD" for id in ("one", "two")},
        **{f"{id}/src/agent/words.py": f"WORD = '{id}'" for id in ("one", "two")},
    },
    "a dependency with the graph's name": {
        "my-one/agent.py": "WORD = 'one'",
        "lib/agent/__init__.py": "WORD = 'wrong'" + GRAPH,
        "lib/pyproject.toml": PACKAGE.format("agent"),
    },
    "data at the root": {
        "src/shop/one.py": HERE + "WORD = (HERE.parent.parent / 'texts' / 'word.md').read_text()",
        "texts/word.md": "one",
    },
    "data by a path through src": {"src/one.py": "WORD = open('src/word.md').read()", "src/word.md": "one"},
    "data beside a loose module": {
        "my-agents/one.py": HERE + "WORD = (HERE / 'word.md').read_text()",
        "my-agents/word.md": "one",
    },
}
READ = """
import json, sys, b4_manifest
routes = [module for name, module in sorted(sys.modules.items()) if name.endswith(".index")]
print(json.dumps([route.graph.says for route in routes]))
"""


@pytest.mark.parametrize("name", PROJECTS)
def test_each_graph_finds_its_own_code_and_data(tmp_path, name):
    files = dict(PROJECTS[name])
    entries = [path for path in files if path.endswith(("one.py", "agent.py", "graph.py"))]
    ids = ["one", "two"][: len(entries)]
    files |= {path: files[path] + GRAPH for path in entries}
    settings = {
        "dependencies": [".", "./lib"] if "lib/pyproject.toml" in files else ["."],
        "graphs": {id: f"./{path}:graph" for id, path in zip(ids, entries, strict=True)},
    }
    app = App(tmp_path / "project")
    app.write({**files, "langgraph.json": json.dumps(settings)})
    app.b4c("init", "--from-langgraph")
    bundle = shutil.move(app.build(), tmp_path / "bundle")
    shutil.rmtree(app.root)
    done = subprocess.run([sys.executable, "-c", READ], cwd=bundle, capture_output=True, text=True)
    assert done.stdout.strip() == json.dumps(ids), done.stderr
