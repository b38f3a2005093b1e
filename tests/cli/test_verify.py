"""`b4c verify`."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding as Embedder

from b4c.checks.installed import compare_installed
from b4c.verify import ProbeInput
from b4c.verify.keys import check_keys
from b4c.verify.packages import check_packages
from b4c.verify.stores import check_stores
from b4run import Agent, Config
from b4run.spec import AppSpec, RouteSpec
from b4run.stores import open_store
from b4run.stores.sqlite import SqliteStore
from tests.support.apps import agent
from tests.support.postgres import Postgres, sql

SECRET = "sk-a-secret-that-is-never-shown"


def subject(entry=None, target="server", remembers=None, **config):
    route = RouteSpec(id="/a", kind="agent", entry=entry, source="index.py", memory=remembers)
    return ProbeInput(AppSpec(name="app", routes=[route], config=Config(**config)), [target], [])


def statuses(done):
    return {each["name"]: each["status"] for each in json.loads(done.stdout)["checks"]}


@pytest.fixture
def data(monkeypatch, tmp_path):
    for name in ("B4_STORE", "B4_DATABASE_URL", "DATABASE_URL", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("B4_DATA_DIR", str(tmp_path / "my data?"))
    return tmp_path / "my data?"


def test_an_app_with_no_key_passes_and_nothing_is_written(make_app):
    app = make_app({"src/app/a/index.py": agent(imports="print('noise')")})
    before = set(app.root.rglob("*"))
    done = app.b4c("verify", "--json")
    warned = {name for name, status in statuses(done).items() if status != "passed"}
    assert warned == {"stubs", "keys", "threads"} and "OPENAI_API_KEY is not set" in done.stdout
    assert set(app.root.rglob("*")) == before


def test_a_missing_key_is_not_called_verified_and_fails_when_strict(make_app):
    app = make_app({"src/app/a/index.py": agent()})
    app.b4c("typegen")  # stale stubs are a warning too
    assert app.b4c("verify").stdout.splitlines()[-1].startswith("Not ready to call a model")
    assert json.loads(app.b4c("verify", "--strict", "--json", status=2).stdout)["status"] == "failed"


def test_an_app_that_fails_to_load_shows_no_secret(make_app):
    leak = "import os\nprint(os.environ)\nint(os.environ['OPENAI_API_KEY'])"
    app = make_app({"src/app/a/index.py": agent(imports=leak), "prod.env": f"OPENAI_API_KEY={SECRET}"})
    done = app.b4c("verify", "--env-file", "prod.env", status=1)
    assert "ValueError" in done.stdout and "src/app/a/index.py" in done.stdout
    assert "openai has a key" in done.stdout and SECRET not in done.stdout + done.stderr


def test_an_error_stops_the_other_checks(make_app):
    done = make_app({"src/app/a/index.py": "x = 1"}).b4c("verify", "--json", status=1)
    assert statuses(done) == {"app": "failed"} and json.loads(done.stdout)["diagnostics"]


@pytest.mark.parametrize(
    ("dependency", "status"),
    [
        ("absent-package>=1", "failed"),
        ("absent-package; python_version < '3'", "passed"),
        ("psycopg[c]", "failed"),
        ("Jinja2<1", "warning"),
    ],
)
def test_packages(tmp_path, dependency, status):
    assert check_packages(compare_installed([dependency]), str(tmp_path)).status == status


def test_a_project_with_an_environment_of_its_own_is_told_that_b4c_does_not_use_it(tmp_path):
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv/pyvenv.cfg").touch()
    assert "install b4c there" in str(check_packages(compare_installed(["absent-package"]), str(tmp_path)))


@pytest.mark.parametrize(
    ("options", "status", "text"),
    [
        ({"model": "claude-sonnet-4-5"}, "warning", "ANTHROPIC_API_KEY"),
        ({"model": "gpt-5-mini", "model_options": {"api_key": SECRET}}, "passed", "has a key"),
        ({"model": "ollama:llama3"}, "passed", "needs no key"),
    ],
)
def test_keys(data, options, status, text):
    check = check_keys(subject(Agent(**options)))
    assert check.status == status and text in check.messages[0]


def test_sqlite_is_only_read(data):
    assert check_stores(subject()).status == "passed" and not data.exists()
    asyncio.run(SqliteStore(data).close())
    before = {path: path.is_file() and path.read_bytes() for path in data.iterdir()}
    assert "is current" in check_stores(subject()).messages[0]
    assert {path: path.is_file() and path.read_bytes() for path in data.iterdir()} == before
    with closing(sqlite3.connect(data / "b4.sqlite")) as db:  # while open, the change is only in its log
        db.execute("PRAGMA user_version = 999")
        assert "A newer b4c" in check_stores(subject()).messages[0]
    (data / "b4.sqlite").write_text("This is not a database. " * 10)
    assert check_stores(subject()).status == "failed"


def test_other_stores(data, monkeypatch):
    assert check_stores(subject(target="edge")).status == "warning"
    assert check_stores(subject(store=lambda: 1 / 0)).status == "skipped"
    data.write_text("a file")
    assert check_stores(subject()).status == "failed"
    for name, status in (("memory", "warning"), ("postgres", "failed"), ("mysql", "failed")):
        monkeypatch.setenv("B4_STORE", name)
        assert check_stores(subject()).status == status


def test_postgres_is_only_read(data, monkeypatch):
    async def migrate():
        await (await open_store(Config(database={"schema": "shop"}))).close()

    def check(url):
        monkeypatch.setenv("B4_DATABASE_URL", url)
        found = check_stores(subject(database={"schema": "shop"}))
        return f"{found.status}: {found.messages[0]}"

    with Postgres() as postgres:
        url, guest = postgres.url, postgres.url.replace("//postgres@", "//guest@")
        sql(url, "CREATE ROLE guest LOGIN")
        assert check(guest).startswith("failed") and "may not create" in check(guest)
        assert check(url) == "passed: Postgres: the tables of threads will be created."
        assert sql(url, "SELECT 1 FROM pg_namespace WHERE nspname = 'shop'") == []
        asyncio.run(migrate())
        assert check(url) == "passed: Postgres: the tables of threads are current."
        recall = subject(remembers=(object(), "memory.py"), memory={"vector": {"embedder": Embedder(size=4)}})
        assert "Postgres: the tables of memories will be created." in check_stores(recall).messages
        sql(url, "GRANT USAGE ON SCHEMA shop TO guest; GRANT SELECT ON ALL TABLES IN SCHEMA shop TO guest")
        assert "this role lacks one" in check(guest)
        sql(url, "INSERT INTO shop.b4_format VALUES (999)")
        assert "a newer b4c" in check(url)
        postgres.stop("immediate")
        for password in (SECRET, f"{SECRET}%zz"):
            said = check(url.replace("//postgres@", f"//postgres:{password}@"))
            assert said.startswith("failed") and SECRET not in said
