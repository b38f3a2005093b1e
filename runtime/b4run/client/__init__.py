"""Typed clients for a b4c server. They need httpx, and load no LangGraph."""

from .answers import ClientError
from .clients import AsyncClient, Client
from .shapes import (
    Answer,
    AnsweredApproval,
    BackgroundRun,
    Event,
    Interrupt,
    MemoryRecord,
    PendingApproval,
    Run,
    RunPage,
    Step,
    Thread,
    ThreadFile,
    ThreadState,
    UsageRow,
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
    "Run",
    "RunPage",
    "Step",
    "Thread",
    "ThreadFile",
    "ThreadState",
    "UsageRow",
]
