"""Typed clients for a b4c server. They need httpx, and load no LangGraph."""

from .clients import AsyncClient, Client
from .errors import ClientError
from .shapes import BackgroundRun, Event, Interrupt, MemoryRecord, Thread, ThreadState

__all__ = [
    "AsyncClient",
    "BackgroundRun",
    "Client",
    "ClientError",
    "Event",
    "Interrupt",
    "MemoryRecord",
    "Thread",
    "ThreadState",
]
