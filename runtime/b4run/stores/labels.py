"""Metadata in a form that any database can index: one digest for each top-level key with its value.

A key is never read as a path, and text that a database would refuse, such as NUL, does not reach it.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from .index import OWNER


def labels(metadata: Mapping[str, Any]) -> set[str]:
    """The owner's sorts first. It is the one that narrows a search most, so the stores start from it."""
    return {"!" * (entry[0] == OWNER) + _digest(entry) for entry in metadata.items()}


def _digest(entry: tuple[str, Any]) -> str:
    plain = json.loads(json.dumps(entry), parse_float=_number)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:32]


def _number(text: str) -> float:
    """In JSON, 1.0 is 1. Neither is `true`."""
    value = float(text)
    return int(value) if value.is_integer() else value
