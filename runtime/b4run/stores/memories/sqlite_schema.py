"""The format of `memory.sqlite`. Add a migration to change it; never edit one."""

from ..sqlite.migrations import Migration

FILE_NAME = "memory.sqlite"

MIGRATIONS: list[Migration] = [
    [
        """CREATE TABLE memories (
            serial INTEGER PRIMARY KEY,
            id TEXT NOT NULL UNIQUE,
            namespace TEXT NOT NULL,
            kind TEXT NOT NULL,
            status TEXT NOT NULL,
            source_type TEXT NOT NULL,
            confidence REAL NOT NULL,
            created_at INTEGER NOT NULL,
            updated_at INTEGER NOT NULL,
            event_at INTEGER NOT NULL,
            expires_at INTEGER,
            content_digest TEXT NOT NULL,
            tags TEXT NOT NULL,
            terms TEXT NOT NULL,
            folded TEXT NOT NULL,
            body TEXT NOT NULL
        )""",
        "CREATE INDEX memories_by_update ON memories (namespace, status, updated_at DESC, id)",
        "CREATE INDEX memories_by_event ON memories (namespace, status, event_at DESC, id)",
        "CREATE INDEX memories_in_order ON memories (updated_at DESC, id)",
        "CREATE INDEX memories_expiring ON memories (expires_at) WHERE expires_at IS NOT NULL",
        "CREATE INDEX episodes ON memories (namespace, event_at DESC, id) WHERE kind = 'episodic'",
        """CREATE VIRTUAL TABLE lookup USING fts5(
            terms, content=memories, content_rowid=serial, detail=none, columnsize=0, tokenize=ascii
        )""",
        """CREATE TABLE embeddings (
            memory_id TEXT NOT NULL UNIQUE,
            namespace TEXT NOT NULL,
            model TEXT NOT NULL,
            vector BLOB NOT NULL
        )""",
        "CREATE INDEX embeddings_by_model ON embeddings (namespace, model)",
        """CREATE TRIGGER memory_added AFTER INSERT ON memories BEGIN
            INSERT INTO lookup (rowid, terms) VALUES (new.serial, new.terms);
        END""",
        """CREATE TRIGGER memory_deleted AFTER DELETE ON memories BEGIN
            INSERT INTO lookup (lookup, rowid, terms) VALUES ('delete', old.serial, old.terms);
            DELETE FROM embeddings WHERE memory_id = old.id;
        END""",
    ],
]
