"""Makes a folder hold a map of files, or says how it differs from one.

A ledger in the folder lists what builds wrote there. Nothing else is ever changed or deleted.
"""

import contextlib
import fcntl
import json
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from b4c import ir
from b4c.cache import Cache, digest
from b4c.errors import EnvironmentFault
from b4c.names import folders_above

LEDGER = ".b4-files.json"
Content = bytes | ir.SourceFile
Files = Mapping[str, Content]


class Difference(NamedTuple):
    changed: list[str]
    missing: list[str]
    orphaned: list[str]


class Output:
    def __init__(self, root: str, folder: str, cache: Cache) -> None:
        self.root, self.folder, self.cache = root, folder, cache

    def compare(self, files: Files) -> Difference:
        files = _with_ledger(files)
        changed, missing = [], []
        for path, content in files.items():
            status = self._status(path)
            if status is None:
                missing.append(path)
            elif not self._holds(path, status, content):
                changed.append(path)
        orphaned = [path for path in sorted((self._ledger() or set()) - files.keys()) if self._status(path)]
        return Difference(sorted(changed), sorted(missing), orphaned)

    def write(self, files: Files, clean: bool = False) -> Difference:
        """With `clean`, files that are already right are written again too."""
        try:
            os.makedirs(self.folder, exist_ok=True)
            with self._locked():
                return self._write(files, clean)
        except OSError as error:
            path = error.filename2 or error.filename or self.folder
            raise EnvironmentFault(
                f"cannot write {path}: {error.strerror}. When that is put right, build again."
            ) from None

    def _write(self, files: Files, clean: bool) -> Difference:
        difference = self.compare(files)
        ours = self._ledger()
        ours = set(files) if ours is None else ours
        stale = [path for path in difference.changed if path != LEDGER]
        wanted = [path for path in (*stale, *difference.missing) if path != LEDGER]
        if clean:
            wanted = list(files)
        self._refuse_what_is_not_ours(
            [path for path in stale if path not in ours], wanted + difference.orphaned
        )

        if not ours.issuperset(wanted):
            # First, so that a build which is cut short leaves no file that the next one cannot claim.
            self._write_ledger(_ledger_of(ours.union(wanted)))
        for path in difference.orphaned:
            os.unlink(f"{self.folder}/{path}")
        for folder in sorted(folders_above(difference.orphaned), reverse=True):
            with contextlib.suppress(OSError):
                os.rmdir(f"{self.folder}/{folder}")
        for folder in sorted(folders_above(wanted)):
            os.makedirs(f"{self.folder}/{folder}", exist_ok=True)
        for path in wanted:
            self._write_file(f"{self.folder}/{path}", files[path])
        if LEDGER in (*difference.changed, *difference.missing):
            self._write_ledger(_ledger_of(files))
        return difference

    def _refuse_what_is_not_ours(self, foreign: list[str], touched: list[str]) -> None:
        links = [path for path in sorted(folders_above(touched)) if os.path.islink(f"{self.folder}/{path}")]
        if blocking := foreign + links:
            raise EnvironmentFault(
                f"no build wrote {self.folder}/{blocking[0]}, and this one would have to change it"
                + (f" and {len(blocking) - 1} more" if blocking[1:] else "")
                + ". Move it away, or choose another folder with --out."
            )

    def _write_file(self, path: str, content: Content) -> None:
        replaced = None
        with contextlib.suppress(FileNotFoundError):
            replaced = os.lstat(path)
            os.unlink(path)  # never write through a link
        mode = 0o777 if _is_executable(content) else 0o666
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            if isinstance(content, bytes):
                file.write(content)
            else:
                with open(f"{self.root}/{content.path}", "rb", buffering=0) as source:
                    shutil.copyfileobj(source, file)
        # Python trusts a .pyc whose source has the same size and the same whole second.
        if replaced and path.endswith(".py") and int(os.stat(path).st_mtime) <= replaced.st_mtime:
            os.utime(path, (replaced.st_mtime + 1,) * 2)

    def _status(self, path: str) -> os.stat_result | None:
        try:
            return os.lstat(f"{self.folder}/{path}")
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _holds(self, path: str, status: os.stat_result, content: Content) -> bool:
        if not stat.S_ISREG(status.st_mode) or (
            _is_executable(content) and not status.st_mode & stat.S_IXUSR
        ):
            return False
        if isinstance(content, bytes) and len(content) != status.st_size:
            return False
        wanted = digest(content) if isinstance(content, bytes) else content.digest
        return self.cache.file_digest(f"{self.folder}/{path}", status) == wanted

    def _ledger(self) -> set[str] | None:
        """None if builds wrote here but the list is lost. They may then replace files, but delete none."""
        try:
            with open(f"{self.folder}/{LEDGER}", "rb") as file:
                paths = json.load(file)["files"]
            return {path for path in paths if "/../" not in f"/{path}/" and "\0" not in path}
        except (FileNotFoundError, NotADirectoryError):
            return None if self._status("b4_manifest.py") else set()
        except (ValueError, KeyError, TypeError):
            return None

    def _write_ledger(self, content: bytes) -> None:
        self._write_file(f"{self.folder}/{LEDGER}.new", content)
        os.replace(f"{self.folder}/{LEDGER}.new", f"{self.folder}/{LEDGER}")

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Two builds into one folder take turns."""
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            with contextlib.suppress(OSError):  # some network disks have no locks
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def _is_executable(content: Content) -> bool:
    return not isinstance(content, bytes) and content.executable


def _ledger_of(paths: Files | set[str]) -> bytes:
    lines = ",\n".join(f"    {json.dumps(path)}" for path in sorted(paths))
    return f'{{\n  "files": [\n{lines}\n  ]\n}}\n'.encode()


def _with_ledger(files: Files) -> Files:
    return {**files, LEDGER: _ledger_of(files)}
