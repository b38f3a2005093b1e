"""The store that replicas share. It keeps no state in a session, so PgBouncer's transaction mode works."""

from .settings import Settings
from .store import PostgresStore

__all__ = ["PostgresStore", "Settings"]
