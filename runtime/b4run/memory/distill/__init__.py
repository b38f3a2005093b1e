"""Has a model sum up old episodes, and draw insights from new records."""

from .batches import Batch, DistillPlan
from .consolidate import plan_consolidation
from .reflect import plan_reflection

__all__ = ["Batch", "DistillPlan", "plan_consolidation", "plan_reflection"]
