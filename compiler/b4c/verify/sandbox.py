"""Whether the app's sandbox provider could start a sandbox here."""

import asyncio

from b4run.api.sandbox import SandboxSettings
from b4run.errors import B4Error
from b4run.sandbox.policy import preflight

from .results import Check, gather


def check_sandbox(settings: SandboxSettings) -> Check:
    try:
        warnings = asyncio.run(preflight(settings))
    except B4Error as error:
        return Check("sandbox", "failed", [str(error)])
    passed = f"{type(settings['provider']).__name__} passes its preflight."
    return gather("sandbox", (("warning", each) for each in warnings), passed)
