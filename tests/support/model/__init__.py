"""Scripted providers on loopback: OpenAI's two APIs and their kin, Anthropic, Gemini and Ollama.

A test gives the model replies to play in order. With none left, it says "ok".

    model.plays(calls("lookup", order="A1"), says("It has shipped"))

A request that the real service is known to refuse is refused here too. It uses up no reply, and the reason is
kept in `model.refusals`. The rules come from the providers' SDKs, docs and reported errors, not live calls.
"""

from .replies import Reply, calls, fails, says
from .server import Model

__all__ = ["Model", "Reply", "calls", "fails", "says"]
