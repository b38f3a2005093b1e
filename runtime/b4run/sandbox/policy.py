"""What the settings ask of a provider, and whether it can give that."""

import asyncio
from collections.abc import Sequence

from ..api.sandbox import SandboxSettings
from ..api.sandbox_provider import Preflight, SandboxPolicy
from ..api.sandbox_rules import LIST_OF_MODE, refusal
from ..contract.codes import Code
from ..errors import B4Error, describe
from ..support import workers

_PREFLIGHT_SECONDS = 60


def policy_of(settings: SandboxSettings) -> SandboxPolicy:
    network = settings.get("network", {})
    return SandboxPolicy(
        network=network.get("mode", "deny"),
        denylist=tuple(network.get("denylist", ())),
        allowlist=tuple(network.get("allowlist", ())),
        env=dict(settings.get("env", {})),
        **settings.get("resources", {}),
        **settings.get("security", {}),
    )


def unenforced_list(provider: object, policy: SandboxPolicy) -> str | None:
    """Why the provider must not run under this policy's list. One that does not say enforces nothing."""
    kind = LIST_OF_MODE[policy.network]
    enforces = getattr(provider, "enforces", lambda kind, entry: False)
    # Only `True` counts: an `async def` would give a coroutine, which is truthy.
    entries = [entry for entry in getattr(policy, kind) if enforces(kind, entry) is not True]
    return "{}. {}".format(*refusal(type(provider).__name__, kind, entries)) if entries else None


async def preflight(settings: SandboxSettings) -> Sequence[str]:
    """The provider's warnings. Raises `B4Error` if no sandbox could start."""
    provider = settings["provider"]
    name = type(provider).__name__
    if why := unenforced_list(provider, policy_of(settings)):
        raise B4Error(why, Code.SANDBOX_PREFLIGHT)
    if not hasattr(provider, "preflight"):
        return [f"{name} has no `preflight`, so nothing shows that it enforces the policy."]
    try:
        async with asyncio.timeout(_PREFLIGHT_SECONDS):
            found = Preflight(*await workers.call(provider.preflight, policy_of(settings)))
    except TimeoutError:
        found = Preflight(False, "It did not answer in time.")
    except Exception as error:
        found = Preflight(False, describe(error))
    if not found.ok:
        raise B4Error(f"{name} cannot start a sandbox here. {found.detail}".strip(), Code.SANDBOX_PREFLIGHT)
    return found.warnings
