"""Which kind of store the environment asks for. Threads and memories go to the same one."""

import os
from pathlib import Path
from typing import NamedTuple

from ..support.data_folder import data_folder

RUNS_FILE = "background.sqlite"  # named here, so that looking for it does not import DBOS
RUN_RECORDS_FILE = "runs.sqlite"  # for an app that keeps its threads in a store of its own


class Choice(NamedTuple):
    kind: str  # as B4_STORE gives it, so it may be no kind at all
    url: str
    folder: Path
    is_forced: bool  # by B4_STORE, which wins over the app's own store of threads


def choose_store(has_disk: bool) -> Choice:
    asked = os.environ.get("B4_STORE")
    url = os.environ.get("B4_DATABASE_URL") or ("" if has_disk else os.environ.get("DATABASE_URL", ""))
    return Choice(asked or ("postgres" if url else "sqlite"), url, data_folder(), bool(asked))
