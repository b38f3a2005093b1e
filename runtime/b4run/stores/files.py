"""What a store does for threads' files. Each file is written in one transaction, and kept in chunks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import IO, NamedTuple

from ..api.files import FileInfo
from ..api.store import Thread
from ..errors import RequestError
from .runs.records import thread_digest

MAX_FILE_BYTES = 25 * 2**20
MAX_THREAD_BYTES = 250 * 2**20
MAX_THREAD_FILES = 200
CHUNK_BYTES = 256 * 2**10

FILE_COLUMNS = "version, name, size, content_type, updated_at"


class StoredFile(NamedTuple):
    version: str  # new with each write, so a reader never mixes the chunks of two
    info: FileInfo

    @classmethod
    def from_row(cls, version: str, *info: object) -> "StoredFile":
        return cls(version, FileInfo._make(info))


class FileTable(ABC):
    """Files are kept by `thread_digest`, so a new thread never has those of an earlier one with its id."""

    @abstractmethod
    async def files(self, thread: Thread) -> Sequence[StoredFile]: ...

    @abstractmethod
    async def chunk(self, thread: Thread, version: str, position: int) -> bytes | None:
        """None once the file has been replaced or deleted."""

    @abstractmethod
    async def put(self, thread: Thread, file: StoredFile, content: IO[bytes]) -> None:
        """Calls `check_write` while no other write to the thread can commit."""

    @abstractmethod
    async def delete(self, thread: Thread, name: str) -> None: ...

    @abstractmethod
    async def copy(self, source: Thread, target: Thread) -> None:
        """The caller holds `target`, which has no files."""


def check_write(thread: Thread, now: Thread | None, stored: Sequence[StoredFile], new: FileInfo) -> None:
    """`now` is the thread that has the id at this moment. Raises `RequestError`."""
    if now is None or now.created_at != thread.created_at:
        raise RequestError(404, "thread_not_found", "The thread has been deleted.")
    check_room(stored, new.name, new.size)


def check_room(stored: Sequence[StoredFile], name: str, size: int) -> None:
    others = [each.info.size for each in stored if each.info.name != name]
    if len(others) >= MAX_THREAD_FILES:
        message = f"A thread can have at most {MAX_THREAD_FILES} files. Delete one first."
        raise RequestError(413, "too_many_files", message)
    if sum(others) + size > MAX_THREAD_BYTES:
        message = f"A thread's files can take at most {MAX_THREAD_BYTES >> 20} MiB in all. Delete one first."
        raise RequestError(413, "thread_files_too_large", message)


def chunks_of(content: IO[bytes]) -> Iterator[bytes]:
    """From the start, since a transaction may be tried again."""
    content.seek(0)
    while chunk := content.read(CHUNK_BYTES):
        yield chunk


class EphemeralFiles(FileTable):
    def __init__(self, find_thread: Callable[[str], Thread | None]) -> None:
        self._find_thread = find_thread
        self._threads: dict[str, dict[StoredFile, list[bytes]]] = {}

    async def files(self, thread: Thread) -> Sequence[StoredFile]:
        return [*self._of(thread)]

    async def chunk(self, thread: Thread, version: str, position: int) -> bytes | None:
        found = (chunks[position] for file, chunks in self._of(thread).items() if file.version == version)
        return next(found, None)

    async def put(self, thread: Thread, file: StoredFile, content: IO[bytes]) -> None:
        check_write(thread, self._find_thread(thread.thread_id), [*self._of(thread)], file.info)
        others = self._without(thread, file.info.name)
        self._threads[thread_digest(thread)] = others | {file: [*chunks_of(content)]}

    async def delete(self, thread: Thread, name: str) -> None:
        if self._of(thread):
            self._threads[thread_digest(thread)] = self._without(thread, name)

    async def copy(self, source: Thread, target: Thread) -> None:
        self._threads[thread_digest(target)] = dict(self._of(source))

    def erase(self, thread: Thread) -> None:
        self._threads.pop(thread_digest(thread), None)

    def _of(self, thread: Thread) -> dict[StoredFile, list[bytes]]:
        return self._threads.get(thread_digest(thread), {})

    def _without(self, thread: Thread, name: str) -> dict[StoredFile, list[bytes]]:
        return {file: chunks for file, chunks in self._of(thread).items() if file.info.name != name}
