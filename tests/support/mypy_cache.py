"""mypy spends most of a cold run on libraries, so the tests that type-check share what it learned."""

import fcntl
import os
import shutil
from contextlib import contextmanager

from b4c.pipeline.cache import CACHE_DIR
from tests.support.apps import REPOSITORY


@contextmanager
def shared_mypy_cache(app, tmp_path_factory):
    """Lends the run's cache to `b4c check --types`. Other mypy settings than the default would empty it."""
    run = tmp_path_factory.getbasetemp()
    shared = (run.parent if "PYTEST_XDIST_WORKER" in os.environ else run) / "mypy-of-apps"
    own = app.root / CACHE_DIR / "mypy"
    shared.mkdir(exist_ok=True)
    own.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{shared}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        own.symlink_to(shared)
        try:
            yield
        finally:
            own.unlink()


def strict_mypy_cache(tmp_path_factory):
    """A folder for `mypy --strict`. It starts as a copy of the cache of `make lint`, if there is one."""
    cache = tmp_path_factory.getbasetemp() / "mypy-strict"
    if not cache.exists() and (REPOSITORY / ".mypy_cache").is_dir():
        shutil.copytree(REPOSITORY / ".mypy_cache", cache)
    return cache
