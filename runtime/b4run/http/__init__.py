"""The Agent Protocol over HTTP."""

from ..boot import starting

with starting():  # LangGraph's import is most of a server's start
    from .app import create_app

__all__ = ["create_app"]
