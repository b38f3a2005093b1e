"""For an app's tests. To test a provider, see `b4run.sandbox.conformance`."""

from .fake import FakeSandbox

__all__ = ["FakeSandbox"]
