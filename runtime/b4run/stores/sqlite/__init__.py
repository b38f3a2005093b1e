"""The default store: one SQLite file, which several processes on one machine can share."""

from .store import SqliteStore

__all__ = ["SqliteStore"]
