"""What the settings ask of a provider, and whether it can give that."""

import asyncio
from collections.abc import Iterator, Sequence

from .. import workers
from ..contract.codes import Code
from ..errors import B4Error, describe
from ..sandbox_settings import SandboxSettings
from .provider import Preflight, SandboxPolicy

_PREFLIGHT_SECONDS = 60


def policy_of(settings: SandboxSettings) -> SandboxPolicy:
    network = settings.get("network", {})
    return SandboxPolicy(
        network=network.get("mode", "allow"),
        denylist=tuple(network.get("denylist", ())),
        allowlist=tuple(network.get("allowlist", ())),
        env=dict(settings.get("env", {})),
        **settings.get("resources", {}),
        **settings.get("security", {}),
    )


def unenforced_lists(policy: SandboxPolicy, opened: Sequence[str] = ()) -> Iterator[str]:
    """The warnings of a provider that blocks nothing of the denylist, and of the allowlist opens `opened`."""
    if policy.network == "allow" and policy.denylist:
        yield (
            f"denylist is not enforced, so it does not keep commands from {', '.join(policy.denylist)}. "
            'Block them outside the sandbox, or use the mode "deny".'
        )
    if policy.network == "deny" and (closed := [each for each in policy.allowlist if each not in opened]):
        yield f"allowlist cannot open {', '.join(closed)} with this provider, so that stays closed."


async def preflight(settings: SandboxSettings) -> Sequence[str]:
    """The provider's warnings. Raises `B4Error` if no sandbox could start."""
    provider = settings["provider"]
    name = type(provider).__name__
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
