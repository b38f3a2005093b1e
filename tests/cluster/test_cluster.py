"""Gathers the tests that need the API server. One file goes to one worker, so the server starts once."""

from tests.cluster.app_chart import TestAppChart
from tests.cluster.provider import TestProvider
from tests.cluster.sandbox_chart import TestSandboxChart

__all__ = ["TestAppChart", "TestProvider", "TestSandboxChart"]
