"""The record of runs, and the sums of what they used."""

from .records import RunQuery, RunRecord, RunStatus, Usage, UsageKey
from .table import RunTable

__all__ = ["RunQuery", "RunRecord", "RunStatus", "RunTable", "Usage", "UsageKey"]
