"""The network is closed by default, and a list is enforced or refused."""

import asyncio

import pytest

from b4run.api.sandbox_rules import check_built_in_lists
from b4run.contract.shapes import UNKNOWN
from b4run.errors import B4Error
from b4run.sandbox import BubblewrapSandbox, DockerSandbox, KubernetesSandbox, Preflight, SandboxPolicy
from b4run.sandbox.policy import policy_of, preflight
from b4run.sandbox.testing import FakeSandbox
from tests.support.compiler import WORKFLOW, diagnose

DENYLIST = {"mode": "allow", "denylist": ["192.0.2.1"]}
ADDRESSES = {"allowlist": ["192.0.2.0/24"]}
NAMES = {"allowlist": ["192.0.2.0/24", "a.test"]}


class Own:
    """It has no `enforces`."""

    async def preflight(self, policy):
        return Preflight(True)


class Firewalled(Own):
    def enforces(self, kind, entry):
        return kind == "denylist"


class Mistaken(Own):
    async def enforces(self, kind, entry):
        return False


def test_the_default_is_deny():
    assert SandboxPolicy().network == policy_of({}).network == policy_of({"network": {}}).network == "deny"


@pytest.mark.parametrize("network", [DENYLIST, ADDRESSES, NAMES])
@pytest.mark.parametrize("kind", [BubblewrapSandbox, DockerSandbox, KubernetesSandbox, FakeSandbox])
def test_the_compiler_and_start_up_refuse_the_same_lists(tmp_path, kind, network):
    options = {
        DockerSandbox: {"image": "a", "host": f"unix://{tmp_path}/none"},
        KubernetesSandbox: {"image": "a", "kubeconfig": tmp_path / "none"},
    }
    provider = kind(**options.get(kind, {}))
    settings = {"provider": provider, "network": network}
    problems = check_built_in_lists(kind.__name__, settings)
    if network is ADDRESSES and kind in (KubernetesSandbox, FakeSandbox):
        assert problems == [] and provider.enforces("allowlist", "192.0.2.0/24")
        return
    with pytest.raises(B4Error) as refused:
        asyncio.run(preflight(settings))
    assert str(refused.value) == f"B4_E2002: {problems[0].message}. {problems[0].hint}"
    assert problems[0].message in asyncio.run(provider.preflight(policy_of(settings))).detail


@pytest.mark.parametrize("network", [UNKNOWN, {"mode": UNKNOWN, "denylist": ["a"]}, {"allowlist": [UNKNOWN]}])
def test_the_compiler_passes_over_what_it_cannot_know(network):
    assert check_built_in_lists("DockerSandbox", {"network": network}) == []


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize(
    ("provider", "network"),
    [(Own(), DENYLIST), (Own(), NAMES), (object(), DENYLIST), (Firewalled(), NAMES), (Mistaken(), DENYLIST)],
)
def test_an_apps_own_provider_must_say_that_it_enforces_a_list(provider, network):
    with pytest.raises(B4Error, match=r"cannot enforce the \w+list for 192"):
        asyncio.run(preflight({"provider": provider, "network": network}))


@pytest.mark.parametrize(
    ("provider", "network"),
    [(Firewalled(), DENYLIST), (Own(), {"mode": "allow"}), (Own(), DENYLIST | {"mode": "deny"})],
)
def test_what_is_enforced_starts(provider, network):
    assert asyncio.run(preflight({"provider": provider, "network": network})) == ()


@pytest.mark.parametrize(("network", "codes"), [(DENYLIST, ["B4_E1002"]), (NAMES, ["B4_E1002"]), ({}, [])])
def test_a_list_that_the_compiler_knows_stops_the_build(make_app, network, codes):
    config = f"""
        from b4run import Config
        from b4run.sandbox import BubblewrapSandbox
        config = Config(sandbox={{"provider": BubblewrapSandbox(), "network": {network}}})
    """
    app = make_app({"src/app/a/index.py": WORKFLOW, "b4_config.py": config})
    assert [code for code, _ in diagnose(app)] == codes
