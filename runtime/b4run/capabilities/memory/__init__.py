"""`memory.py`: typed records that outlast a thread, with `remember`, `recall` and an index in the prompt."""

from .capability import LongTermMemory
from .collection import Collection

__all__ = ["Collection", "LongTermMemory"]
