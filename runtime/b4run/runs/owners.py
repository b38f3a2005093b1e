"""Whose a thread is."""

import json

from ..spec import AppSpec
from ..stores import Thread
from ..stores.base import STAMP


def owner_key(app: AppSpec, thread: Thread) -> str | None:
    """What the owner's files and grants are kept under. None in an app that has one owner."""
    if not app.has_owners:
        return None
    if thread.owner:
        return f"user:{thread.owner}"
    if stamp := thread.metadata.get(STAMP):
        return f"stamp:{json.dumps(stamp, sort_keys=True)}"
    return f"thread:{thread.created_at}:{thread.thread_id}"  # a later thread can take the same id
