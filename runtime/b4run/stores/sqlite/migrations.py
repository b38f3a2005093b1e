"""The file's format. Its version, kept in `PRAGMA user_version`, is the number of migrations applied.

To change the format, append a migration. Never edit one that has been released.
"""

from collections.abc import Sequence

Migration = Sequence[str]

MIGRATIONS: Sequence[Migration] = [
    [
        """CREATE TABLE threads (
            thread_id TEXT PRIMARY KEY,
            revision TEXT NOT NULL,
            record TEXT NOT NULL,
            owner TEXT,
            cancel_requested INTEGER NOT NULL DEFAULT 0
        )""",
        "CREATE INDEX threads_by_owner ON threads (owner) WHERE owner IS NOT NULL",
        """CREATE TABLE checkpoints (
            thread_id TEXT NOT NULL,
            namespace TEXT NOT NULL,
            checkpoint_id TEXT NOT NULL,
            parent_id TEXT,
            channels BLOB NOT NULL,
            type TEXT NOT NULL,
            data BLOB NOT NULL,
            PRIMARY KEY (thread_id, namespace, checkpoint_id)
        )""",
        """CREATE TABLE writes (
            thread_id TEXT NOT NULL,
            namespace TEXT NOT NULL,
            checkpoint_id TEXT NOT NULL,
            task_id TEXT NOT NULL,
            position INTEGER NOT NULL,
            task_path TEXT NOT NULL,
            channel TEXT NOT NULL,
            value BLOB NOT NULL,
            PRIMARY KEY (thread_id, namespace, checkpoint_id, task_id, position)
        )""",
        """CREATE TABLE items (
            thread_id TEXT NOT NULL,
            digest BLOB NOT NULL,
            previous BLOB,
            type TEXT NOT NULL,
            data BLOB NOT NULL,
            PRIMARY KEY (thread_id, digest)
        )""",
    ],
    ["CREATE TABLE grants (key TEXT NOT NULL, pattern TEXT NOT NULL, PRIMARY KEY (key, pattern))"],
]
