"""A container and a named volume for each thread."""

from .provider import DockerSandbox

__all__ = ["DockerSandbox"]
