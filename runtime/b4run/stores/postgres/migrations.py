"""The tables' format. Its version, kept in the table `format`, is the number of migrations applied.

To change the format, append a migration. Never edit one that has been released.
"""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from psycopg import AsyncConnection
from psycopg.errors import DuplicateTable

from ...contract.codes import Code
from ...errors import StoreError
from .settings import Settings

Migration = Sequence[str]

_LOCK = 0x62347275_6E  # "b4run". One for every prefix, because apps can share the schema that is made here.

MIGRATIONS: Sequence[Migration] = [
    [
        """CREATE TABLE {threads} (
            thread_id text COLLATE "C" PRIMARY KEY,
            revision text NOT NULL,
            record text NOT NULL,
            status text NOT NULL,
            serial bigint NOT NULL,
            labels text[] NOT NULL,
            lease_until timestamptz,
            cancel_requested boolean NOT NULL DEFAULT false
        )""",
        "CREATE INDEX ON {threads} (serial, thread_id)",
        "CREATE INDEX ON {threads} (serial, thread_id) WHERE status <> 'idle'",
        "CREATE INDEX ON {threads} USING gin (labels)",
        """CREATE TABLE {checkpoints} (
            thread_id text COLLATE "C" NOT NULL,
            namespace text COLLATE "C" NOT NULL,
            checkpoint_id text COLLATE "C" NOT NULL,
            parent_id text,
            channels bytea NOT NULL,
            type text NOT NULL,
            data bytea NOT NULL,
            chain_ends bytea[] NOT NULL,
            PRIMARY KEY (thread_id, namespace, checkpoint_id)
        )""",
        """CREATE TABLE {writes} (
            thread_id text COLLATE "C" NOT NULL,
            namespace text COLLATE "C" NOT NULL,
            checkpoint_id text COLLATE "C" NOT NULL,
            task_id text COLLATE "C" NOT NULL,
            position integer NOT NULL,
            task_path text NOT NULL,
            channel text NOT NULL,
            value bytea NOT NULL,
            chain_end bytea,
            PRIMARY KEY (thread_id, namespace, checkpoint_id, task_id, position)
        )""",
        """CREATE TABLE {items} (
            thread_id text COLLATE "C" NOT NULL,
            digest bytea NOT NULL,
            previous bytea,
            type text NOT NULL,
            data bytea NOT NULL,
            PRIMARY KEY (thread_id, digest)
        )""",
        # An index entry is limited to some 2,700 bytes, and a pattern is not.
        "CREATE TABLE {grants} (digest bytea PRIMARY KEY, key text NOT NULL, pattern text NOT NULL)",
        "CREATE INDEX ON {grants} USING hash (key)",
    ],
    [
        """CREATE TABLE {store_items} (
            digest bytea PRIMARY KEY,
            namespace bytea NOT NULL,
            key bytea NOT NULL,
            created bigint NOT NULL,
            updated bigint NOT NULL,
            type text NOT NULL,
            data bytea NOT NULL
        )""",
        "CREATE INDEX ON {store_items} (namespace, updated, digest)",
    ],
    # An owner's threads, in order: the first label is the owner's.
    ["CREATE INDEX ON {threads} ((labels[1]), serial, thread_id)"],
    [
        """CREATE TABLE {assistants} (
            assistant_id text PRIMARY KEY, owner text NOT NULL, revision text NOT NULL, record text NOT NULL
        )""",
        "CREATE INDEX ON {assistants} (owner)",
        """CREATE TABLE {assistant_versions} (
            assistant_id text NOT NULL REFERENCES {assistants} ON DELETE CASCADE,
            version integer NOT NULL,
            record text NOT NULL,
            PRIMARY KEY (assistant_id, version)
        )""",
    ],
    [
        """ALTER TABLE {store_items} ADD ttl bigint, ADD expires bigint,
            ADD paths text NOT NULL DEFAULT 'null', ADD embedder text COLLATE "C" NOT NULL DEFAULT ''
        """,
        "CREATE INDEX ON {store_items} (expires) WHERE expires IS NOT NULL",
        "CREATE INDEX ON {store_items} (embedder)",
        """CREATE TABLE {store_vectors} (
            digest bytea NOT NULL REFERENCES {store_items} ON DELETE CASCADE,
            position integer NOT NULL,
            namespace bytea NOT NULL,
            space text NOT NULL,
            embedding real[] NOT NULL
        )""",
        "CREATE INDEX ON {store_vectors} (digest)",
        "CREATE INDEX ON {store_vectors} (space, namespace, digest, position)",
    ],
    [
        # Generated, so that it is also right for what an older replica writes during an upgrade. Postgres
        # cannot parse JSON that has a NUL, so the time is found by its place, just before the revision.
        """ALTER TABLE {threads} ADD updated_at text COLLATE "C" GENERATED ALWAYS AS (
            substr(record, strpos(record, '", "revision": "' || revision || '"') - 24, 24)
        ) STORED""",
        "CREATE INDEX ON {threads} (updated_at, serial, thread_id)",
        "CREATE INDEX ON {threads} (updated_at, serial, thread_id) WHERE status <> 'idle'",
        "CREATE INDEX ON {threads} ((labels[1]), updated_at, serial, thread_id)",
    ],
    [
        """CREATE TABLE {runs} (
            run_id text COLLATE "C" PRIMARY KEY,
            serial bigint NOT NULL,
            thread text COLLATE "C" NOT NULL,
            owner text COLLATE "C" NOT NULL,
            route text COLLATE "C" NOT NULL,
            status text COLLATE "C" NOT NULL,
            claim text,
            cost float8 NOT NULL,
            record text NOT NULL,
            detail text
        )""",
        "CREATE INDEX ON {runs} (serial)",
        "CREATE INDEX ON {runs} (thread, serial)",
        "CREATE INDEX ON {runs} (owner, serial)",
        "CREATE INDEX ON {runs} (route, serial)",
        "CREATE INDEX ON {runs} (status, serial)",
        """CREATE TABLE {run_sums} (
            owner text COLLATE "C" NOT NULL,
            day text COLLATE "C" NOT NULL,
            route text COLLATE "C" NOT NULL,
            model text COLLATE "C" NOT NULL,
            owner_name text NOT NULL,
            runs bigint NOT NULL,
            failed bigint NOT NULL,
            input_tokens bigint NOT NULL,
            output_tokens bigint NOT NULL,
            known_cost_usd float8 NOT NULL,
            unpriced_calls bigint NOT NULL,
            PRIMARY KEY (owner, day, route, model)
        )""",
        "CREATE INDEX ON {run_sums} (day)",
        'CREATE TABLE {run_starts} (owner text COLLATE "C" PRIMARY KEY, starts text NOT NULL)',
    ],
    [
        """CREATE TABLE {files} (
            thread text COLLATE "C" NOT NULL,
            version text NOT NULL,
            name text COLLATE "C" NOT NULL,
            size bigint NOT NULL,
            content_type text NOT NULL,
            updated_at text NOT NULL,
            PRIMARY KEY (thread, name)
        )""",
        """CREATE TABLE {file_chunks} (
            thread text COLLATE "C" NOT NULL,
            version text COLLATE "C" NOT NULL,
            position integer NOT NULL,
            data bytea NOT NULL,
            PRIMARY KEY (thread, version, position)
        )""",
    ],
    [
        """CREATE TABLE {deliveries} (
            id text COLLATE "C" PRIMARY KEY,
            run_id text COLLATE "C" NOT NULL,
            receiver text COLLATE "C" NOT NULL,
            host text NOT NULL,
            created float8 NOT NULL,
            due float8,
            attempts integer NOT NULL DEFAULT 0,
            error text NOT NULL DEFAULT '',
            url text NOT NULL,
            body text NOT NULL
        )""",
        "CREATE INDEX ON {deliveries} (receiver, due)",
        "CREATE INDEX ON {deliveries} (run_id)",
        "CREATE INDEX ON {deliveries} (receiver, created) WHERE due > 0",
        "CREATE INDEX ON {deliveries} (created) WHERE due IS NULL",
    ],
    ["CREATE INDEX ON {threads} (serial, thread_id) WHERE status = 'busy'"],
]


def table_names(settings: Settings) -> Mapping[str, str]:
    """What to put for the names in braces in a statement."""
    names = "format", "threads", "checkpoints", "writes", "items", "grants", "store_items", "store_vectors"
    more = "assistants", "assistant_versions", "run_sums", "run_starts"
    tables = {name: settings.table(name) for name in (*names, *more)}
    # With no prefix, `runs` and `files` may be the app's own.
    renamed = {"runs": "run_records", "files": "thread_files", "file_chunks": "thread_file_chunks"}
    tables["deliveries"] = settings.table("run_webhook_deliveries")
    return tables | {name: settings.table(each) for name, each in renamed.items()}


async def migrate(
    db: AsyncConnection[Any], settings: Settings, migrations: Sequence[Migration], tables: Mapping[str, str]
) -> None:
    """Tables that are up to date are only read, so a role that cannot alter them can serve."""
    exists = await _value(db, "SELECT to_regclass(%s)::text", tables["format"])
    if exists and await _version(db, tables["format"], len(migrations)) == len(migrations):
        return
    async with altering(db):
        has_schema = await _value(db, "SELECT true FROM pg_namespace WHERE nspname = %s", settings.schema)
        if settings.schema and not has_schema:  # `IF NOT EXISTS` would need the right to create one
            await db.execute(f'CREATE SCHEMA "{settings.schema}"')
        await db.execute(f"CREATE TABLE IF NOT EXISTS {tables['format']} (version integer PRIMARY KEY)")
        # Read again, because another replica may have migrated it meanwhile.
        for version in range(await _version(db, tables["format"], len(migrations)), len(migrations)):
            try:
                for statement in migrations[version]:
                    await db.execute(statement.format_map(tables))
            except DuplicateTable as error:
                raise _refusal(f"{error}, and b4c did not make it. Choose another") from None
            await db.execute(f"INSERT INTO {tables['format']} VALUES (%s)", (version + 1,))


@asynccontextmanager
async def altering(db: AsyncConnection[Any]) -> AsyncIterator[None]:
    """A transaction that holds the migration lock."""
    async with db.transaction():
        await db.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        # A replica that freezes here must not keep the others from starting.
        await db.execute("SET LOCAL idle_in_transaction_session_timeout = '15s'")
        await db.execute("SELECT pg_advisory_xact_lock(%s)", (_LOCK,))
        yield


async def _version(db: AsyncConnection[Any], table: str, newest: int) -> int:
    version: int = await _value(db, f"SELECT max(version) FROM {table}") or 0
    if version > newest:
        raise _refusal(
            f"a newer b4c wrote it (format {version}; this one reads up to {newest}). "
            "Upgrade b4c and build again, or choose another"
        )
    return version


async def _value(db: AsyncConnection[Any], query: str, *values: object) -> Any:
    row = await (await db.execute(query, values)).fetchone()
    return row[0] if row else None


def _refusal(why: str) -> StoreError:
    return StoreError(f"the database cannot be used: {why} `schema` or `table_prefix`.", Code.DATA_FORMAT)
