"""Decides whether a command, a path, a tool call or a subagent may go ahead."""

from .gate import Asker, Decision, Denied, Gate, Refusal, Request, Terms
from .policy import Policy

__all__ = ["Asker", "Decision", "Denied", "Gate", "Policy", "Refusal", "Request", "Terms"]
