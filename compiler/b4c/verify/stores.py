"""Whether the stores that the app would open can be used. Nothing is created or migrated."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from b4run.spec import AppSpec
from b4run.stores.choice import choose_store

from . import Check, Finding, ProbeInput, gather


def check_stores(subject: ProbeInput) -> Check:
    if not (spec := subject.spec):
        return Check("stores", "skipped", ["The app's settings did not load."])
    findings = (each for target in subject.targets for each in _findings(spec, target))
    return gather("stores", findings, "The app has no store.")


def _findings(spec: AppSpec, target: str) -> Iterator[Finding]:
    """It cannot call `open_store` or `open_memories`, which would migrate."""
    if target == "langgraph":
        yield "skipped", "On the langgraph target, the platform keeps the data."
        return
    has_disk, memory = target != "edge", spec.config.memory or {}
    kind, url, folder, is_forced = choose_store(has_disk)
    threads = is_forced or not spec.config.store
    memories = memory.get("enabled", True) and any(route.memory for route in spec.routes)
    if not threads:
        yield "skipped", "`Config(store=...)` was not called, since that could change the store."
    if memories and memory.get("store") is not None:
        memories = False
        yield "skipped", "`memory.store` was not opened, since that could change it."
    if not (threads or memories):
        return
    match kind:
        case "memory":
            yield "warning", "B4_STORE is `memory`, so the data ends with the process."
        case "postgres" if url:
            from .postgres import check_postgres

            yield from check_postgres(url.strip(), spec.config, threads, memories)
        case "postgres":
            yield "failed", "B4_STORE is `postgres`, but B4_DATABASE_URL is not set."
        case "sqlite" if not has_disk:
            yield "warning", "An edge app has no disk. Set B4_DATABASE_URL where it is deployed."
        case "sqlite":
            from b4run.stores.memories.sqlite_schema import FILE_NAME as MEMORY_FILE
            from b4run.stores.memories.sqlite_schema import MIGRATIONS as MEMORY_MIGRATIONS
            from b4run.stores.sqlite.migrations import MIGRATIONS
            from b4run.stores.sqlite.store import FILE_NAME

            if threads:
                yield _sqlite(folder / FILE_NAME, len(MIGRATIONS))
            if memories:
                yield _sqlite(folder / MEMORY_FILE, len(MEMORY_MIGRATIONS))
        case other:
            yield "failed", f"B4_STORE cannot be {other!r}. Use `sqlite`, `postgres` or `memory`."


def _sqlite(path: Path, newest: int) -> Finding:
    nearest = next(each for each in path.parents if os.path.lexists(each))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return "failed", f"{nearest} is not a folder that can be written. Set B4_DATA_DIR to one."
    if not path.exists():
        return "passed", f"SQLite: {path} will be created."
    if not os.access(path, os.R_OK | os.W_OK):
        return "failed", f"{path} cannot be read and written."
    # Even a reader creates the write-ahead log, unless it is told that the file cannot change.
    mode = "mode=ro" if os.path.exists(f"{path}-wal") else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as db:
            version = db.execute("PRAGMA user_version").fetchone()[0]
            has_tables = db.execute("SELECT 1 FROM sqlite_master").fetchone()
    except sqlite3.Error as error:
        return "failed", f"{path} cannot be used: {error}."
    if version > newest:
        return "failed", f"A newer b4c wrote {path} (format {version}; this one reads up to {newest})."
    if version < 1 and has_tables:
        return "failed", f"Another program wrote {path}. Set B4_DATA_DIR to another folder."
    return "passed", f"SQLite: {path} {'is current' if version == newest else 'will be migrated'}."
