"""Background runs and schedules, on DBOS. Only an app that has them imports this package."""

from .service import Background

__all__ = ["Background"]
