"""Sandboxes: a thread's own files, processes and network, for `Config(sandbox=...)`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..api.sandbox_provider import Preflight, SandboxHandle, SandboxPolicy, SandboxProvider

if TYPE_CHECKING:
    from .bubblewrap import BubblewrapSandbox
    from .docker import DockerSandbox
    from .kubernetes import KubernetesSandbox

__all__ = [
    "BubblewrapSandbox",
    "DockerSandbox",
    "KubernetesSandbox",
    "Preflight",
    "SandboxHandle",
    "SandboxPolicy",
    "SandboxProvider",
]

# A bundle has only the client library of the provider that it uses.
_PROVIDERS = {"BubblewrapSandbox": "bubblewrap", "DockerSandbox": "docker", "KubernetesSandbox": "kubernetes"}


def __getattr__(name: str) -> Any:
    if name not in _PROVIDERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_PROVIDERS[name]}", __name__), name)
