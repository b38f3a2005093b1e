"""Whom an `always` holds for, and `b4c grants`."""

import asyncio
import json

import pytest
from langgraph.store.memory import InMemoryStore

from b4run import Config
from b4run.commands.data_copy import copy_store
from b4run.permissions import Gate, Policy, Terms
from b4run.permissions.grants import forget_owner, split_key
from b4run.stores.in_memory import EphemeralGrants
from b4run.stores.platform import PlatformGrants
from b4run.stores.postgres import Settings
from b4run.stores.sqlite import SqliteStore
from tests.permissions.support import Person, outcome
from tests.support.compiler import WORKFLOW
from tests.support.postgres import Postgres

ROUTE = {"src/app/a/index.py": "print('loading')\n" + WORKFLOW}
OWNERS = [
    "user:a.b@c.test",
    "user:a%2Eb@c%2Etest",
    "user:A.b@c.test",
    'stamp:{"a": "|tool"}',
    "user:\0é\udc80",
    "",
]


class OwnGrants:
    """Only what the protocol requires."""

    def __init__(self):
        inner = EphemeralGrants()
        self.patterns, self.add = inner.patterns, inner.add


def use_everything(grants, owner, says=None):
    gate = Gate(Policy(None), grants, Person(says), owner)
    calls = [
        *(gate.tool("pay", {}), gate.command("git status"), gate.command("rm -r a")),
        *(gate.path(operation, "/srv/a") for operation in ("readFile", "writeFile", "listDir")),
        gate.subagent(parent_route_id="/a", name="b", route_id="/b", input="", terms=Terms()),
        gate.memory("route=/a", "route=/a", {}),
    ]
    return set(map(outcome, calls))


@pytest.mark.parametrize("kind", ["own", "memory", "sqlite", "platform"])
def test_always_holds_for_its_owner_until_the_owner_is_forgotten(kind, tmp_path):
    store = SqliteStore(tmp_path)
    kinds = {"own": OwnGrants(), "memory": EphemeralGrants(), "platform": PlatformGrants(InMemoryStore())}
    grants = kinds.get(kind, store.grants)
    for owner in OWNERS:
        seen = [use_everything(grants, owner, says) for says in (None, "always", None)]
        assert seen == [{"asks"}, {"allowed"}, {"allowed"}]
    assert use_everything(grants, None) == {"asks"}
    asyncio.run(forget_owner(grants, OWNERS[0]))
    assert use_everything(grants, OWNERS[0]) == {"allowed" if kind == "own" else "asks"}
    assert use_everything(grants, OWNERS[1]) == {"allowed"}
    if kind == "sqlite":
        assert {split_key(key)[0] for key, _ in asyncio.run(grants.list_grants())} == set(OWNERS[1:])
    asyncio.run(store.close())


def test_a_grant_with_no_owner_holds_for_all_and_stays_a_prefix():
    grants = EphemeralGrants()
    asyncio.run(grants.add("bash", "python3 -c"))
    assert outcome(Gate(Policy(None), grants, Person(), "user:ann").command("python3 -c 1")) == "allowed"


@pytest.fixture(params=["sqlite", "postgres"])
def environment(request, tmp_path):
    """Of a store with three grants. Postgres gets them through `b4c data copy`'s code."""
    store = SqliteStore(tmp_path)
    asyncio.run(store.grants.add("tool", "pay"))
    for owner, command in (("user:a.b", "printf -- 'é\\n\u202e'"), ("user:bob", "git status")):
        asyncio.run(Gate(Policy(None), store.grants, Person("always"), owner).command(command))
    asyncio.run(store.close())
    if request.param == "sqlite":
        yield f"B4_DATA_DIR={tmp_path}\n"
        return
    with Postgres() as postgres:
        url = postgres.new_database()
        asyncio.run(copy_store(tmp_path, Settings.of(url, Config())))
        yield f"B4_DATABASE_URL={url}\n"


def test_list_and_revoke(make_app, environment):
    app = make_app(ROUTE | {".env": environment})
    lines = app.b4c("grants", "list").stdout.splitlines()
    assert lines[::2] == ["app-wide  tool  pay", "user:bob  bash  git status"] and lines[1].isprintable()
    (grant,) = json.loads(app.b4c("grants", "list", "--owner", "a.b", "--json").stdout)["grants"]
    assert grant == {"owner": "user:a.b", "key": "bash-exact", "pattern": "printf -- 'é\\n\u202e'"}
    assert "--all" in app.b4c("grants", "revoke", status=2).stderr
    assert "no grant matches" in app.b4c("grants", "revoke", "bash", "--app-wide", status=1).stderr
    assert app.b4c("grants", "revoke", "bash", grant["pattern"]).stdout == f"Revoked  {lines[1]}\n"
    assert app.b4c("grants", "revoke", "--all").stdout == f"Revoked  {lines[0]}\nRevoked  {lines[2]}\n"
    assert app.b4c("grants", "list").stdout == "No grants.\n"


def test_a_store_that_cannot_list_its_grants_says_so(make_app):
    config = """
        from b4run import Config
        from b4run.stores.in_memory import EphemeralStore

        class Own(EphemeralStore):
            def __init__(self):
                super().__init__()
                self.grants = object()

        config = Config(store=Own)
    """
    shown = make_app(ROUTE | {"b4_config.py": config}).b4c("grants", "list", status=2).stderr
    assert "lack `list_grants`" in shown and "Traceback" not in shown
