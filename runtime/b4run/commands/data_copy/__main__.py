"""It needs a bundle on the import path. Exit status 2: nothing was copied."""

import asyncio
import importlib
import importlib.util
import os
import sys

from ...boot import loading
from ...errors import StoreError, describe
from ...stores.postgres import Settings
from ...support.data_folder import data_folder
from .folder import copy_store

_NOUNS = {
    "threads": ("thread", "threads"),
    "checkpoints": ("checkpoint", "checkpoints"),
    "grants": ("grant", "grants"),
    "store_items": ("store item", "store items"),
    "memories": ("memory", "memories"),
    "runs": ("background run", "background runs"),
}
_ALWAYS_NAMED = ("threads", "checkpoints", "grants")


def main() -> int:
    manifest = importlib.util.find_spec("b4_manifest")
    url = os.environ.get("B4_DATABASE_URL")
    if not (manifest and manifest.origin and url):
        print("This needs a bundle on the import path, and B4_DATABASE_URL.", file=sys.stderr)
        return 2
    with loading(manifest.origin):
        config = importlib.import_module(manifest.name).APP.config
    try:
        counts = asyncio.run(copy_store(data_folder().absolute(), Settings.of(url, config)))
    except StoreError as error:
        print(f"error: {describe(error)}", file=sys.stderr)
        return 2
    *most, last = (
        f"{count:,} {one if count == 1 else many}"
        for table, (one, many) in _NOUNS.items()
        if (count := counts.get(table, 0)) or table in _ALWAYS_NAMED
    )
    print(f"Copied {', '.join(most)} and {last}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
