import asyncio
import subprocess
import sys

import pytest
from langgraph.store.memory import InMemoryStore

from b4run.api.config_rules import check_config
from b4run.errors import B4Error
from b4run.permissions import Denied, Policy, Terms
from b4run.stores.in_memory import EphemeralGrants
from b4run.stores.platform import PlatformGrants
from b4run.stores.sqlite import SqliteStore
from b4run.stores.sqlite.database import SqliteDatabase
from b4run.stores.sqlite.migrations import MIGRATIONS
from tests.permissions.support import Person, gate, outcome

CHILD = {"parent_route_id": "/a", "name": "clerk", "route_id": "/a/subagents/clerk", "input": "x" * 900}


@pytest.mark.parametrize(
    ("settings", "said", "expected"),
    [
        ({"mode": "bypass", "deny": {"tool": ["pay"]}}, "deny", "allowed"),
        ({"allow": {"tool": ["pay"]}, "deny": {"tool": ["pay"]}}, "once", "denied"),
        ({"allow": {"tool": ["pay"]}}, "deny", "denied"),
        ({"allow": {"tool": ["pay"]}}, None, "allowed"),
        ({"allow": {"tool": ["pa"]}}, None, "asks"),
        ({"mode": "non-interactive"}, None, "denied"),
        ({}, "once", "allowed"),
        ({}, "yes", "denied"),
    ],
)
def test_the_order_of_decisions(settings, said, expected):
    assert outcome(gate(Person(said=said), **settings).tool("pay", {})) == expected


def test_only_always_is_remembered_and_it_does_not_undo_a_deny():
    grants = EphemeralGrants()
    answers = ["once", None, "deny", None, "always", None, "deny"]
    outcomes = [outcome(gate(Person(said=said), grants).tool("pay", {})) for said in answers]
    assert outcomes == ["allowed", "asks", "denied", "asks", "allowed", "allowed", "denied"]


def test_a_grant_holds_only_in_the_interactive_mode():
    grants = EphemeralGrants()
    assert outcome(gate(Person(said="always"), grants).tool("pay", {})) == "allowed"
    assert outcome(gate(Person(), grants, mode="non-interactive").tool("pay", {})) == "denied"
    assert outcome(gate(None, grants).tool("pay", {})) == "allowed"  # as in a workflow


def test_what_a_person_is_shown():
    person = Person("once")
    asyncio.run(gate(person).tool("pay", {"to": "é"}))
    asyncio.run(gate(person).path("readFile", "/srv/notes/a.md"))
    asyncio.run(gate(person).subagent(**CHILD, terms=Terms(reason="Costly.")))
    child = {"parentRouteId": "/a", "subagentName": "clerk", "subagentRouteId": "/a/subagents/clerk"}
    child |= {"inputPreview": "x" * 499 + "…", "reason": "Costly.", "suggestedPattern": '["/a","clerk"]'}
    assert [(each.kind, each.shown()) for each in person.asked] == [
        ("tool", {"toolName": "pay", "argsPreview": '{"to":"é"}', "suggestedPattern": "pay"}),
        ("path", {"operation": "readFile", "path": "/srv/notes/a.md", "suggestedPattern": "/srv/notes/"}),
        ("subagent", child),
    ]


def test_with_nobody_to_ask_a_denial_says_how_to_allow():
    with pytest.raises(Denied, match=r"B4_E3001.*'/srv/' in permissions.allow.readFile"):
        asyncio.run(gate().path("readFile", "/srv/a"))
    with pytest.raises(Denied, match="B4_E3002"):
        asyncio.run(gate().subagent(**CHILD, terms=Terms()))


def test_path_rules_end_at_folders_and_only_deny_rules_follow_links(tmp_path):
    (tmp_path / "alias").symlink_to(tmp_path / "data/keys")
    (tmp_path / "door").symlink_to(tmp_path / "other")
    allow = {"readFile": [f"{tmp_path}/data", f"{tmp_path}/door/"]}
    judge = gate(Person(), allow=allow, deny={"readFile": [f"{tmp_path}/alias/"]})
    expected = {"data": "allowed", "data/a": "allowed", "data/keys2": "allowed", "data/keys/a": "denied"}
    expected |= {"data-2/a": "asks", "other/a": "asks"}
    assert {name: outcome(judge.path("readFile", f"{tmp_path}/{name}")) for name in expected} == expected
    assert outcome(judge.path("writeFile", f"{tmp_path}/data/a")) == "asks"


def test_the_environment_sets_the_mode_and_bad_settings_are_refused(monkeypatch):
    (problem,) = check_config({"permissions": {"deny": {"readFile": ["secrets/"]}}})
    assert "absolute" in problem.hint
    monkeypatch.setenv("B4_PERMISSIONS_MODE", "non-interactive")
    assert outcome(gate(Person(), mode="bypass").tool("pay", {})) == "denied"
    monkeypatch.setenv("B4_PERMISSIONS_MODE", "off")
    with pytest.raises(B4Error, match="B4_PERMISSIONS_MODE"):
        Policy(None)


@pytest.mark.parametrize("kind", ["memory", "sqlite", "platform"])
def test_grants(kind, tmp_path):
    SqliteDatabase(tmp_path / "b4.sqlite", MIGRATIONS[:1]).close()  # from before grants
    store = SqliteStore(tmp_path)
    grants = {
        "memory": EphemeralGrants(),
        "sqlite": store.grants,
        "platform": PlatformGrants(InMemoryStore()),
    }[kind]
    patterns = [f"run ./{number:03}" for number in range(250)]

    async def use():
        for pattern in patterns * 2:
            await grants.add("bash", pattern)
        found = sorted(await grants.patterns("bash")), list(await grants.patterns("tool"))
        await store.close()
        return found

    assert asyncio.run(use()) == (patterns, [])


def test_importing_loads_neither_the_parser_nor_langgraph():
    script = "import sys, b4run.workspace.root; print([*{'tree_sitter', 'langgraph'} & {*sys.modules}])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
