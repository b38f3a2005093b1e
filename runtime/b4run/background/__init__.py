"""Background runs and schedules, on DBOS. Only an app that has them imports this package."""

from .service import BackgroundService

__all__ = ["BackgroundService"]
