"""Which app a test belongs to. Every pytest run asks, so this imports only the standard library."""

import functools
from pathlib import Path


def app_root(path: Path) -> Path | None:
    """The nearest app at or above `path`."""
    return next((each for each in (path, *path.parents) if _is_app(each)), None)


@functools.cache
def _is_app(folder: Path) -> bool:
    try:
        if (folder / "b4_config.py").is_file():
            return True
        # Many other projects have a `src/app`, so it takes a route to make this one b4c's.
        return any(_has_entry(file) for file in (folder / "src/app").glob("**/index.py"))
    except OSError:
        return False


def _has_entry(file: Path) -> bool:
    import re

    entry = rb"(?m)(^(\xef\xbb\xbf)?|\b(def|as|import) +)(agent|workflow|graph|chain)\b"
    return re.search(entry, file.read_bytes()) is not None
