"""The file's format. Its version, kept in `PRAGMA user_version`, is the number of migrations applied.

To change the format, append a migration. Never edit one that has been released.
"""

import json
import sqlite3
from collections.abc import Callable, Sequence
from datetime import datetime

from ...api.thread_index import labels
from ..runs.sqlite import DELIVERY_TABLES, RUN_TABLES

Migration = Sequence[str | Callable[[sqlite3.Connection], None]]


def _index_threads(db: sqlite3.Connection) -> None:
    for rowid, thread_id, text in db.execute("SELECT rowid, thread_id, record FROM threads").fetchall():
        record = json.loads(text)
        milliseconds = round(datetime.fromisoformat(record["created_at"]).timestamp() * 1000)
        serial = record["serial"] = milliseconds * 10**6 + rowid % 10**6
        db.execute(
            "UPDATE threads SET record = ?, serial = ?, status = ? WHERE rowid = ?",
            (json.dumps(record), serial, record["status"], rowid),
        )
        rows = [(label, serial, thread_id) for label in labels(record["metadata"])]
        db.executemany("INSERT INTO labels VALUES (?, ?, ?)", rows)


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
    [
        "ALTER TABLE threads ADD COLUMN serial INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE threads ADD COLUMN status TEXT NOT NULL DEFAULT 'idle'",
        """CREATE TABLE labels (
            label TEXT NOT NULL,
            serial INTEGER NOT NULL,
            thread_id TEXT NOT NULL,
            PRIMARY KEY (label, serial, thread_id)
        ) WITHOUT ROWID""",
        _index_threads,
        "CREATE INDEX labels_by_thread ON labels (thread_id)",
        "CREATE INDEX threads_by_age ON threads (serial, thread_id)",
        "CREATE INDEX threads_not_idle ON threads (serial, thread_id) WHERE status != 'idle'",
    ],
    [
        """CREATE TABLE store_items (
            digest BLOB PRIMARY KEY,
            namespace BLOB NOT NULL,
            key BLOB NOT NULL,
            created INTEGER NOT NULL,
            updated INTEGER NOT NULL,
            type TEXT NOT NULL,
            data BLOB NOT NULL
        )""",
        "CREATE INDEX store_items_in_order ON store_items (namespace, updated, digest)",
    ],
    [],  # Records can have an owner, and items can be split. An older server would know neither.
    [
        """CREATE TABLE assistants (
            assistant_id TEXT PRIMARY KEY, owner TEXT NOT NULL, revision TEXT NOT NULL, record TEXT NOT NULL
        )""",
        "CREATE INDEX assistants_by_owner ON assistants (owner)",
        """CREATE TABLE assistant_versions (
            assistant_id TEXT NOT NULL,
            version INTEGER NOT NULL,
            record TEXT NOT NULL,
            PRIMARY KEY (assistant_id, version)
        )""",
    ],
    [
        "ALTER TABLE store_items ADD COLUMN ttl INTEGER",
        "ALTER TABLE store_items ADD COLUMN expires INTEGER",
        "ALTER TABLE store_items ADD COLUMN paths TEXT NOT NULL DEFAULT 'null'",
        "ALTER TABLE store_items ADD COLUMN embedder TEXT NOT NULL DEFAULT ''",
        "CREATE INDEX store_items_expiring ON store_items (expires) WHERE expires IS NOT NULL",
        """CREATE TABLE store_vectors (
            digest BLOB NOT NULL,
            position INTEGER NOT NULL,
            namespace BLOB NOT NULL,
            space TEXT NOT NULL,
            embedding BLOB NOT NULL
        )""",
        "CREATE INDEX store_vectors_by_item ON store_vectors (digest)",
        "CREATE INDEX store_vectors_in_order ON store_vectors (space, namespace, digest, position)",
        """CREATE TRIGGER store_item_deleted AFTER DELETE ON store_items BEGIN
            DELETE FROM store_vectors WHERE digest = old.digest;
        END""",
        """CREATE TRIGGER store_item_changed AFTER UPDATE OF embedder ON store_items BEGIN
            DELETE FROM store_vectors WHERE digest = old.digest;
        END""",
    ],
    [
        "ALTER TABLE threads ADD COLUMN updated_at TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE labels ADD COLUMN updated_at TEXT NOT NULL DEFAULT ''",
        "UPDATE threads SET updated_at = json_extract(record, '$.updated_at')",
        "UPDATE labels SET updated_at = (SELECT updated_at FROM threads WHERE thread_id = labels.thread_id)",
        "CREATE INDEX labels_by_change ON labels (label, updated_at, serial, thread_id)",
        "CREATE INDEX threads_by_change ON threads (updated_at, serial, thread_id)",
        """CREATE INDEX threads_not_idle_by_change ON threads (updated_at, serial, thread_id)
            WHERE status != 'idle'
        """,
    ],
    RUN_TABLES,
    [
        """CREATE TABLE files (
            thread TEXT NOT NULL,
            version TEXT NOT NULL,
            name TEXT NOT NULL,
            size INTEGER NOT NULL,
            content_type TEXT NOT NULL,
            updated_at TEXT NOT NULL,
            PRIMARY KEY (thread, name)
        )""",
        """CREATE TABLE file_chunks (
            thread TEXT NOT NULL,
            version TEXT NOT NULL,
            position INTEGER NOT NULL,
            data BLOB NOT NULL,
            PRIMARY KEY (thread, version, position)
        )""",
    ],
    DELIVERY_TABLES,
]
