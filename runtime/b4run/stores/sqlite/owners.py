"""Tells a live process from a dead one.

Each process locks a file of its own, and the kernel drops the lock when it dies. Unlike a process id,
that holds across containers and reboots; unlike `flock`, `lockf` does not pass to forked children.
"""

import fcntl
import secrets
from pathlib import Path

# Closing any descriptor of a file drops this process's lock on it, so these are never probed.
_in_this_process: set[str] = set()


class Owner:
    def __init__(self, folder: Path) -> None:
        self.name = secrets.token_hex(8)
        self._folder = folder
        folder.mkdir(exist_ok=True)
        for path in folder.glob("*.lock"):
            if not self.is_alive(path.stem):
                path.unlink(missing_ok=True)
        # Locked before it gets its name, or another process could take it for a dead one's.
        draft = folder / f"{self.name}.new"
        self._file = draft.open("wb")
        fcntl.lockf(self._file, fcntl.LOCK_EX)
        _in_this_process.add(self.name)
        draft.rename(self._path(self.name))

    def is_alive(self, name: str) -> bool:
        if name in _in_this_process:
            return True
        try:
            file = self._path(name).open("rb")
        except FileNotFoundError:
            return False
        with file:
            try:
                fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                return True
        return False

    def close(self) -> None:
        self._path(self.name).unlink(missing_ok=True)
        self._file.close()
        _in_this_process.discard(self.name)

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.lock"
