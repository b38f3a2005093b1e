"""Where threads and their checkpoints are kept."""

import os
from typing import TYPE_CHECKING

from ..api.config import Config
from ..api.store import Grants, Status, Store, Thread
from ..contract.codes import Code
from ..errors import StoreError
from ..support.logs import log
from .choice import RUN_RECORDS_FILE, choose_store

if TYPE_CHECKING:
    from .runs import RunTable

__all__ = ["Grants", "Status", "Store", "Thread", "open_run_table", "open_store"]

# These may name the app's own database, so b4c never puts its tables there unasked.
_OTHER_HOSTS_URLS = ("DATABASE_URL", "DATABASE_URI", "POSTGRES_URI", "POSTGRES_URI_CUSTOM", "POSTGRES_URL")


async def open_store(config: Config, has_disk: bool = True) -> Store:
    """The store that the app or the environment asks for. Each one is imported only if it is used."""
    store = await _open(config, has_disk)
    if config.graph_store:
        from .item_settings import configure

        try:
            configure(store.items, config.graph_store)
        except BaseException:
            await store.close()
            raise
    return store


async def _open(config: Config, has_disk: bool) -> Store:
    kind, url, folder, is_forced = choose_store(has_disk)
    if config.store and not is_forced:
        from .own import own_store, with_items

        return with_items(await own_store(config.store, "`Config(store=...)`", Store, optional="items"))
    match kind:
        case "memory":
            from .in_memory import EphemeralStore

            return EphemeralStore()
        case "postgres" if not url:
            raise StoreError("B4_STORE is `postgres`, but B4_DATABASE_URL is not set.", Code.STORE_MISSING)
        case "postgres" if url:
            from .postgres import PostgresStore, Settings

            return await PostgresStore.open(Settings.of(url, config))
        case "sqlite" if not has_disk:
            raise StoreError(
                "An edge app has no disk for its threads. "
                "Set B4_DATABASE_URL, or for a trial, B4_STORE=memory.",
                Code.STORE_MISSING,
            )
        case "sqlite":
            from .sqlite import SqliteStore

            if not is_forced and (name := next(filter(os.environ.get, _OTHER_HOSTS_URLS), None)):
                advice = "Set B4_DATABASE_URL for Postgres, or B4_STORE=sqlite if this is meant."
                log.warning("%s is set, but b4c does not read it: threads go to SQLite. %s", name, advice)
            return SqliteStore(folder.absolute())
        case other:
            message = f"B4_STORE cannot be {other!r}. Use `sqlite`, `postgres` or `memory`."
            raise StoreError(message, Code.STORE_MISSING)


def open_run_table(store: Store, config: Config, has_disk: bool) -> "RunTable":
    """Opens the record of runs: in a built-in store's database, or for your own store, in the data folder."""
    from .runs import RunTable
    from .runs.in_memory import EphemeralRuns

    choice = choose_store(has_disk)
    is_own = config.store and not choice.is_forced  # it may wrap a built-in one, and must see every write
    if not is_own and isinstance(table := getattr(store, "runs", None), RunTable):
        return table
    if is_own and has_disk:
        from .runs.sqlite import DELIVERY_TABLES, RUN_TABLES, SeparateRuns
        from .sqlite.database import SqliteDatabase

        try:
            file = choice.folder.absolute() / RUN_RECORDS_FILE
            return SeparateRuns(SqliteDatabase(file, [RUN_TABLES, DELIVERY_TABLES]))
        except StoreError as error:  # such an app needs no writable folder
            log.warning("Runs are recorded in memory, until this process ends, because %s", error)
    return EphemeralRuns()
