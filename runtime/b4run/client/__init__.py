"""Typed clients for a b4c server. They need httpx, and load no LangGraph."""

from .clients import AsyncClient, Client
from .errors import ClientError
from .shapes import (
    Answer,
    AnsweredApproval,
    BackgroundRun,
    Event,
    Interrupt,
    MemoryRecord,
    PendingApproval,
    Thread,
    ThreadState,
)

__all__ = [
    "Answer",
    "AnsweredApproval",
    "AsyncClient",
    "BackgroundRun",
    "Client",
    "ClientError",
    "Event",
    "Interrupt",
    "MemoryRecord",
    "PendingApproval",
    "Thread",
    "ThreadState",
]
