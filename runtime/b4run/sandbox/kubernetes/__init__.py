"""A Pod, a volume claim and a NetworkPolicy for each thread."""

from .sandbox import KubernetesSandbox

__all__ = ["KubernetesSandbox"]
