"""A folder for each thread, and new namespaces for each call."""

from .provider import BubblewrapSandbox

__all__ = ["BubblewrapSandbox"]
