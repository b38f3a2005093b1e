"""Imports that no package of the bundle provides."""

import pytest

from b4c.checks.start.closure import Closure, known_packages
from b4c.ir import Project
from b4c_targets import requirements
from b4run.contract.providers import PROVIDERS
from tests.checks.package_table import installed
from tests.support.apps import agent
from tests.support.compiler import WORKFLOW, diagnose, diagnostics

INDEX = "src/app/a/index.py"
WARNING, ERROR = "B4_W1105", "B4_E1126"


def project(*dependencies, more=""):
    return {"pyproject.toml": f'[project]\nname = "a"\ndependencies = {list(dependencies)!r}\n{more}'}


def lock(**needs):
    """It holds all that the server needs, as when b4c is among the app's tools."""
    runtime = requirements.GRAPH_RUNTIME | requirements.HTTP_RUNTIME | requirements.SERVER_RUNTIME
    versions = {"langchain-core": "1.9.6", "langgraph": "1.3.6", "pydantic": "2.14", "psycopg": "3.2"}
    versions["genai-prices"] = "0.4"
    text = "version = 1\n"
    for name, listed in (dict.fromkeys([*runtime, "psycopg", "psycopg-pool"], ()) | needs).items():
        text += f'[[package]]\nname = "{name}"\nversion = "{versions.get(name, "1.0")}"\n'
        text += "dependencies = [" + ", ".join(f'{{ name = "{each}" }}' for each in listed) + "]\n"
        if name == "psycopg":
            text += 'optional-dependencies = { binary = [{ name = "psycopg-pool" }], pool = [{ name = "psycopg-pool" }] }\n'  # noqa: E501
    return {"uv.lock": text}


def codes(make_app, source, files=(), *targets):
    return [code for code, _ in diagnose(make_app({INDEX: f"{source}\n{WORKFLOW}", **dict(files)}), *targets)]


@pytest.mark.parametrize(
    ("source", "package"),
    [
        ("import jinja2", "jinja2"),
        ("import os, jinja2.ext as e", "jinja2"),
        ("from PIL import Image", "pillow"),
        ("from bs4 import BeautifulSoup", "beautifulsoup4"),
        ("from dotenv import load_dotenv", "python-dotenv"),
        ("import sklearn.svm", "scikit-learn"),
        ("import cv2", "opencv-python"),
        ("import jwt", "pyjwt"),
        ("import openai", "openai"),
        ("from google import genai", "google-genai"),
        ("from google.cloud import storage", "google-cloud-storage"),
        ("from langgraph.checkpoint.postgres import PostgresSaver", "langgraph-checkpoint-postgres"),
        ("def f():\n    import pandas", "pandas"),
        ("def f():\n    try:\n        import pandas\n    except KeyError: ...", "pandas"),
    ],
)
def test_a_missing_package_is_named(make_app, source, package):
    app = make_app({INDEX: f"{source}\n{WORKFLOW}", **project("requests")})
    (found,) = diagnostics(app)
    assert (found.code, f'"{package}"' in found.hint) == (WARNING, True)
    app.write(project("requests", package))
    assert diagnose(app) == []


@pytest.mark.parametrize(
    ("source", "files"),
    [
        ("import pydantic, httpx, yaml, requests, langsmith, typing_extensions, starlette, tomllib", {}),
        ("from langgraph.checkpoint.memory import InMemorySaver\nimport langgraph", {}),
        ("import openai, tiktoken", {"src/app/b/index.py": agent()}),
        ("import numpy", project("Pandas>=2")),
        ("import cryptography", project("pyjwt[crypto]")),
        ("import jinja2, anything", project("acme-sdk")),
        ("import jinja2", project("requests[unknown]")),
        ("import ujson, attr, grpc, httpx2, tomli, magic", project("acme", "attrs", "python-magic")),
        ("import strpie", project("stripe", "strpie")),
        ("def f(on):\n    if not on:\n        return\n    import jinja2", {}),
        ("def demo():\n    import jinja2\nif __name__ == '__main__':\n    demo()", {}),
        ("import cgi", {}),
        ("import compression", project(more='requires-python = ">=3.14"')),
        ("try:\n    import jinja2\nexcept ImportError:\n    import pandas", {}),
        ("try:\n    import jinja2\nexcept ImportError: ...\ndef f():\n    import jinja2", {}),
        ("from contextlib import suppress\nwith suppress(ImportError):\n    import jinja2", {}),
        ("import typing\nif typing.TYPE_CHECKING:\n    import jinja2", {}),
        ("import sys\nif sys.platform == 'win32':\n    import win32api", {}),
        ("if __name__ == '__main__':\n    import jinja2", {}),
        ("try:\n    import lib.x\nexcept ImportError: ...", {"src/lib/x.py": "import jinja2"}),
        ("", {"src/lib/test_x.py": "import pytest", "src/scripts/seed.py": "import pandas"}),
        ("import sys\nsys.path.append('vendor')\nimport vendored", {}),
        ("import native", {"src/native.cpython-311-x86_64-linux-gnu.so": "x"}),
        ("import PIL", project("pillow-simd") | lock(**{"pillow-simd": ()})),
        ("import acme, jinja2", project("acme") | lock(acme=["jinja2"], jinja2=())),
        ("import odd", project("acme") | lock(acme=())),
    ],
)
def test_what_may_be_there_is_passed_over(make_app, source, files):
    assert codes(make_app, source, files) == []


@pytest.mark.parametrize(
    ("source", "files", "code"),
    [
        ("import nobody_has", {}, WARNING),
        ("def f():\n    import jinja2\ndef g(): f()\nif __name__ == '__main__':\n    f()", {}, WARNING),
        ("import cgi", project(more='requires-python = ">=3.13"'), WARNING),
        ("import jinja2", project() | lock(jinja2=()), ERROR),
        ("import acme, jinja2", project("acme") | lock(acme=()), ERROR),
        ("import jinja2", project("acme") | lock(acme=()), WARNING),
        (
            "import lib.x",
            project() | lock() | {"src/lib/__init__.py": "import jinja2", "src/lib/x.py": ""},
            ERROR,
        ),
        ("def f():\n    import lib.x", project() | lock() | {"src/lib/x.py": "import jinja2"}, WARNING),
        ("def f():\n    import jinja2", project() | lock(), WARNING),
        ("import jinja2", project("requests") | lock(), WARNING),
    ],
)
def test_it_is_an_error_only_at_start_up_with_everything_locked(make_app, source, files, code):
    assert codes(make_app, source, files) == [code]


@pytest.mark.parametrize(("target", "expected"), [("server", []), ("edge", [WARNING]), ("langgraph", [])])
def test_each_target_brings_its_own(make_app, target, expected):
    assert codes(make_app, "import uvicorn", {}, target) == expected


@pytest.mark.parametrize(
    ("typo", "meant"),
    [("reqeusts", "requests"), ("jsno", "json"), ("datetme", "datetime"), ("twillio", "twilio")],
)
def test_a_misspelling_is_found_beside_an_unknown_package(make_app, typo, meant):
    (found,) = diagnostics(make_app({INDEX: f"import {typo}\n{WORKFLOW}", **project("twilio")}))
    assert (found.code, found.hint) == (WARNING, f"Did you mean `{meant}`?")


def test_the_table_agrees_with_the_installed_packages():
    """After a change to requirements-dev.txt, run `python -m tests.checks.package_table`."""
    packages = installed()
    assert len(packages) > 100
    for name, package in packages.items():
        known = known_packages().get(name)
        assert known is None or known.modules == (package.modules or known.modules), name
        assert known is None or known.needs.items() <= package.needs.items(), name


def test_all_that_b4c_itself_asks_for_is_known():
    tables = [value for name, value in vars(requirements).items() if name.endswith(("_RUNTIME", "EXTRAS"))]
    lines = [name + rest for table in tables if isinstance(table, dict) for name, rest in table.items()]
    lines += ["langgraph-api", *(provider.package for provider in PROVIDERS.values())]
    assert [line for line in lines if Closure(Project(), [line], ()).is_open] == []
