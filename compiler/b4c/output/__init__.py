"""Makes a folder hold a map of files, or says how it differs from one.

Only files that b4c wrote are ever replaced or deleted.
"""

import contextlib
import fcntl
import hashlib
import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol

from b4c import ir
from b4c.errors import EnvironmentFault
from b4c.names import folders_above, parent, stem

Content = bytes | ir.SourceFile
_CHUNK_BYTES = 1 << 16


class FileDigest(Protocol):
    def __call__(self, folder: str, path: str, status: os.stat_result, written: bytes | None = None) -> bytes:
        """A file's SHA-256, which may be cached. `written` is that of a file which was just written."""


class Difference(NamedTuple):
    changed: list[str]
    missing: list[str]
    orphaned: list[str]


class OutputFolder(ABC):
    def __init__(self, root: str, folder: str, files: Mapping[str, Content], digest: FileDigest) -> None:
        self.root, self.folder, self.files, self._digest = root, folder, files, digest

    @abstractmethod
    def ours(self) -> set[str]:
        """The paths here that b4c wrote, or set out to write."""

    @abstractmethod
    def claim(self, paths: Iterable[str]) -> None:
        """Makes `ours` answer with these from now on."""

    def wanted(self, path: str) -> Content:
        """What a path that `compare` gave should hold."""
        return self.files.get(path, b"")

    def compare(self) -> Difference:
        return self._difference(self.ours())

    def write(self, clean: bool = False) -> Difference:
        """With `clean`, files that are already right are written again too."""
        try:
            os.makedirs(self.folder, exist_ok=True)
            with self._locked():
                return self._write(clean)
        except OSError as error:
            path = error.filename2 or error.filename or self.folder
            raise EnvironmentFault(
                f"cannot write {path}: {error.strerror}. When that is put right, run the command again."
            ) from None

    def _difference(self, ours: set[str]) -> Difference:
        changed: list[str] = []
        missing: list[str] = []
        folder, digest = self.folder, self._digest
        digests: dict[int, bytes] = {}  # by identity: every package and route has the same generated file
        for path, content in self.files.items():
            try:
                status = os.lstat(f"{folder}/{path}")
            except (FileNotFoundError, NotADirectoryError):
                missing.append(path)
                continue
            mode = status.st_mode
            if not stat.S_ISREG(mode):
                (missing if stat.S_ISDIR(mode) else changed).append(path)
            elif isinstance(content, bytes):
                if id(content) not in digests:
                    digests[id(content)] = hashlib.sha256(content).digest()
                if len(content) != status.st_size or digest(folder, path, status) != digests[id(content)]:
                    changed.append(path)
            elif (
                content.executable != bool(mode & stat.S_IXUSR)
                or digest(folder, path, status) != content.digest
            ):
                changed.append(path)
        orphaned = [path for path in ours.difference(self.files) if self.status(path)]
        return Difference(sorted(changed), sorted(missing), sorted(orphaned))

    def _write(self, clean: bool) -> Difference:
        ours = self.ours()
        difference, unwanted = self._difference(ours), ours.difference(self.files)
        wanted = list(self.files) if clean else difference.changed + difference.missing
        self.refuse([path for path in difference.changed if path not in ours], wanted + difference.orphaned)

        if not ours.issuperset(wanted):
            # First, so that a build which is cut short leaves no file that the next one cannot claim.
            self.claim(ours.union(wanted))
        for path in difference.orphaned:
            os.unlink(f"{self.folder}/{path}")
        for path in unwanted:
            self._remove_bytecode(path)
        for folder in sorted(folders_above(unwanted), reverse=True):
            with contextlib.suppress(OSError):  # it holds something else
                os.rmdir(f"{self.folder}/{folder}")
        for folder in sorted(folders_above(wanted)):
            try:
                os.mkdir(f"{self.folder}/{folder}")
            except FileExistsError:
                if not os.path.isdir(f"{self.folder}/{folder}"):
                    raise
        for path in wanted:
            self._digest(self.folder, path, *self.write_file(f"{self.folder}/{path}", self.files[path]))
        self.claim(self.files)
        return difference

    def _remove_bytecode(self, path: str) -> None:
        """A deleted module's would keep its folder alive."""
        cache = os.path.join(os.path.realpath(self.folder), parent(path), "__pycache__")
        if path.endswith(".py") and os.path.realpath(cache) == cache:
            with contextlib.suppress(OSError):  # there is none, or it holds that of other modules
                for name in os.listdir(cache):
                    if name.startswith(f"{stem(path)}.") and name.endswith(".pyc"):
                        os.unlink(f"{cache}/{name}")
                os.rmdir(cache)

    def refuse(self, foreign: list[str], touched: list[str]) -> None:
        if foreign:
            raise EnvironmentFault(
                f"b4c did not write {self.folder}/{foreign[0]}, and would have to change it"
                + (f" and {len(foreign) - 1} more" if foreign[1:] else "")
                + ". Move it out of the way."
            )

    def write_file(self, path: str, content: Content) -> tuple[os.stat_result, bytes]:
        """Gives the file's status, and the digest of what was written."""
        flags, mode = os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if _is_executable(content) else 0o666
        replaced, hasher = None, hashlib.sha256()
        try:
            descriptor = os.open(path, flags, mode)
        except FileExistsError:
            replaced = os.lstat(path)
            os.unlink(path)  # never write through a link
            descriptor = os.open(path, flags, mode)
        try:
            for chunk in [content] if isinstance(content, bytes) else _chunks(f"{self.root}/{content.path}"):
                hasher.update(chunk)
                while chunk:
                    chunk = chunk[os.write(descriptor, chunk) :]
            status = os.fstat(descriptor)
        finally:
            os.close(descriptor)
        # Python trusts a .pyc whose source has the same size and the same whole second.
        if replaced and path.endswith(".py") and int(status.st_mtime) <= replaced.st_mtime:
            os.utime(path, (replaced.st_mtime + 1,) * 2)
            status = os.lstat(path)
        return status, hasher.digest()

    def status(self, path: str) -> os.stat_result | None:
        """None if there is no file. A folder is not one."""
        try:
            status = os.lstat(f"{self.folder}/{path}")
        except (FileNotFoundError, NotADirectoryError):
            return None
        return None if stat.S_ISDIR(status.st_mode) else status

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


def _chunks(path: str) -> Iterator[bytes]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        while chunk := os.read(descriptor, _CHUNK_BYTES):
            yield chunk
    finally:
        os.close(descriptor)


def _is_executable(content: Content) -> bool:
    return not isinstance(content, bytes) and content.executable
