"""Looks at a Postgres store, in a read-only transaction."""

from collections.abc import Iterator
from typing import Any

import psycopg

from b4run.api.config import Config
from b4run.errors import StoreError
from b4run.stores.memories.postgres_tables import MIGRATIONS as MEMORY_MIGRATIONS
from b4run.stores.postgres.migrations import MIGRATIONS
from b4run.stores.postgres.settings import Settings

from . import Finding

_MAY_CREATE = """SELECT coalesce(
    (SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace
     WHERE nspname = coalesce(%(schema)s::text, current_schema())),
    %(schema)s::text IS NOT NULL AND has_database_privilege(current_database(), 'CREATE'))"""
_MAY_WRITE = """SELECT bool_and(has_table_privilege(%s::text, each))
    FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) AS each"""


def check_postgres(url: str, config: Config, threads: bool, memories: bool) -> Iterator[Finding]:
    try:
        settings = Settings(url, **(config.database or {}))
        parameters = settings.connection()
    except StoreError as error:
        yield "failed", str(error)
        return
    try:
        with psycopg.connect(**parameters, prepare_threshold=None) as db:
            db.read_only = True
            db.execute("SET LOCAL statement_timeout = '4s'")
            if _value(db, "SELECT pg_is_in_recovery()"):
                yield "failed", "Postgres is a standby, which takes no writes."
            if threads:
                yield _tables(db, settings, "threads", "format", len(MIGRATIONS))
            if memories:
                yield _tables(db, settings, "memories", "memory_format", len(MEMORY_MIGRATIONS))
            has_pgvector = _value(db, "SELECT true FROM pg_available_extensions WHERE name = 'vector'")
            if memories and (config.memory or {}).get("vector") and not has_pgvector:
                yield "warning", "Postgres lacks pgvector, so recall will use keywords only."
    except psycopg.Error as error:
        why = (str(error).strip() or type(error).__name__).splitlines()[0]
        if password := parameters.get("password"):
            why = why.replace(password, "[redacted]")
        yield "failed", f"Postgres cannot be used: {why}"


def _tables(db: psycopg.Connection[Any], settings: Settings, name: str, format: str, newest: int) -> Finding:
    subject, table = f"Postgres: the tables of {name}", settings.table(format)
    exists = _value(db, "SELECT to_regclass(%s)::text", [table])
    version = (_value(db, f"SELECT max(version) FROM {table}") or 0) if exists else 0
    if version > newest:
        return "failed", f"{subject} are from a newer b4c (format {version}; this one reads up to {newest})."
    if version == newest:
        if not _value(db, _MAY_WRITE, [settings.table(name)]):
            return "failed", f"{subject} need SELECT, INSERT, UPDATE and DELETE, and this role lacks one."
        return "passed", f"{subject} are current."
    if not version and _value(db, "SELECT to_regclass(%s)::text", [settings.table(name)]):
        return "failed", f"{subject} exist, and b4c did not make them. Choose another `table_prefix`."
    change = "migrated" if version else "created"
    if not _value(db, _MAY_CREATE, {"schema": settings.schema}):
        return "failed", f"{subject} must be {change}, and this role may not create tables."
    return "passed", f"{subject} will be {change}."


def _value(db: psycopg.Connection[Any], query: str, values: Any = None) -> Any:
    row = db.execute(query, values).fetchone()
    return row[0] if row else None
