"""What `b4c data copy` runs, with a bundle on the import path. Exit status 2: nothing was copied."""

import asyncio
import importlib
import importlib.util
import os
import sys
from pathlib import Path

from ...boot import loading
from ...errors import StoreError, describe
from .copying import copy_store
from .settings import Settings


def main() -> int:
    manifest = importlib.util.find_spec("b4_manifest")
    url = os.environ.get("B4_DATABASE_URL")
    if not (manifest and manifest.origin and url):
        print("This needs a bundle on the import path, and B4_DATABASE_URL.", file=sys.stderr)
        return 2
    with loading(manifest.origin):
        options = importlib.import_module(manifest.name).APP.config.database or {}
    folder = Path(os.environ.get("B4_DATA_DIR") or ".b4/data").absolute()
    try:
        counts = asyncio.run(copy_store(folder, Settings(url.strip(), **options)))
    except StoreError as error:
        print(f"error: {describe(error)}", file=sys.stderr)
        return 2
    nouns = ["thread", "checkpoint", "grant", *(["store_item"] if counts["store_items"] else [])]
    *most, last = (
        f"{counts[noun + 's']:,} {noun.replace('_', ' ')}" + "s" * (counts[noun + "s"] != 1) for noun in nouns
    )
    if count := counts.get("memories"):
        most, last = [*most, last], f"{count:,} {'memory' if count == 1 else 'memories'}"
    print(f"Copied {', '.join(most)} and {last}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
