"""Decides whether a command, a path, a tool call or a subagent may go ahead."""

from .gate import Asker, Decision, Denied, Gate, PermissionRequest, Policy, Refusal, Terms

__all__ = ["Asker", "Decision", "Denied", "Gate", "PermissionRequest", "Policy", "Refusal", "Terms"]
