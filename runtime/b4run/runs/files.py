"""One thread's files, for the wires and for `ctx.files`. It asks no gate: its caller has done so."""

import asyncio
import io
import mimetypes
import re
import tempfile
import threading
import unicodedata
import uuid
from collections.abc import AsyncIterable, Coroutine, Mapping
from pathlib import PurePosixPath
from typing import IO, Any, TypeVar

from ..api.files import FileInfo
from ..errors import B4Error, InvalidValues, RequestError
from ..models.files import FILE_PART, normalize_name
from ..stores import Thread
from ..stores.files import CHUNK_BYTES, MAX_FILE_BYTES, FileTable, StoredFile, check_room
from ..support.times import timestamp

MAX_NAME_CHARACTERS = 255
UNKNOWN_TYPE = "application/octet-stream"

_SPOOL_BYTES = 2**20
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,100}/[\w.+-]{1,100}( ?;[ -~]{0,100})?", re.ASCII)
_UNTOLD_TYPES = (UNKNOWN_TYPE, "application/x-www-form-urlencoded")  # curl sends the second by default
_T = TypeVar("_T")


class FileMissing(RequestError, FileNotFoundError):
    def __init__(self, name: str) -> None:
        super().__init__(404, "file_not_found", f"The thread has no file named {name!r}.")


class ThreadFiles:
    """Its refusals are `RequestError`s. Once a run is `abandoned`, what is left of it may not write."""

    def __init__(self, store: object, thread: Thread, abandoned: threading.Event | None = None) -> None:
        table = getattr(store, "files", None)
        self._found = table if isinstance(table, FileTable) else None
        self._thread = thread
        self._abandoned = abandoned
        try:
            self._loop: asyncio.AbstractEventLoop | None = asyncio.get_running_loop()
        except RuntimeError:  # in a unit test, whose files are in memory
            self._loop = None

    async def read(self, name: str) -> bytes:
        content = io.BytesIO()
        await self._on_loop(self.read_into(name, content))
        return content.getvalue()

    async def write(self, name: str, data: bytes | str, content_type: str | None = None) -> FileInfo:
        if not isinstance(data, str | bytes | bytearray | memoryview):
            raise TypeError(f"a file's data must be bytes or a string, not {type(data).__name__}")
        content = io.BytesIO(data.encode() if isinstance(data, str) else data)
        return await self._on_loop(self.write_from(name, content, content_type))

    async def delete(self, name: str) -> None:
        await self._on_loop(self._writable().delete(self._thread, checked_name(name)))

    async def list(self) -> list[FileInfo]:
        return sorted(each.info for each in await self._on_loop(self._table().files(self._thread)))

    async def read_into(self, name: str, content: IO[bytes]) -> FileInfo:
        """One whole version: it starts again if the file is replaced meanwhile."""
        name, table = checked_name(name), self._table()
        while file := next(
            (each for each in await table.files(self._thread) if each.info.name == name), None
        ):
            content.seek(0)
            content.truncate()
            for position in range(-(-file.info.size // CHUNK_BYTES)):
                if (chunk := await table.chunk(self._thread, file.version, position)) is None:
                    break
                content.write(chunk)
            else:
                return file.info
        raise FileMissing(name)

    async def write_from(self, name: str, content: IO[bytes], content_type: str | None) -> FileInfo:
        name, size = checked_name(name), content.seek(0, io.SEEK_END)
        _check_size(size)
        info = FileInfo(name, size, _content_type(name, content_type), timestamp())
        await self._writable().put(self._thread, StoredFile(uuid.uuid4().hex, info), content)
        return info

    async def check_upload(self, name: str, size: int) -> None:
        """Refuses early what `write_from` would refuse."""
        _check_size(size)
        check_room(await self._table().files(self._thread), checked_name(name), size)

    async def copy_to(self, target: Thread) -> None:
        if self._found:
            await self._found.copy(self._thread, target)

    async def check_input(self, input: Any, route_kind: str) -> None:
        """Raises `InvalidValues` for a `b4_file` part that the model could not be shown.

        Messages before the last answer are history that a client sends again, and their files may be gone.
        """
        messages = _field(input, "messages")
        parts: dict[str, Any] = {}  # the names, by their place in the input
        for at, message in enumerate(messages if isinstance(messages, list) else ()):
            if (_field(message, "role") or _field(message, "type")) in ("ai", "assistant"):
                parts.clear()
            elif isinstance(content := _field(message, "content"), list):
                for index, part in enumerate(content):
                    if _field(part, "type") == FILE_PART:
                        parts[f"messages.{at}.content.{index}"] = _field(part, "name")
        if parts and route_kind in ("graph", "chain"):
            why = f"Only an agent's model is shown a `{FILE_PART}`. Send this route the content itself"
            raise InvalidValues((path, why) for path in parts)
        names = {each.name for each in await self.list()} if parts else ()
        if missing := [
            (f"{path}.name", f"The thread has no file named {str(name)[:MAX_NAME_CHARACTERS]!r}")
            for path, name in parts.items()
            if not (isinstance(name, str) and normalize_name(name) in names)
        ]:
            raise InvalidValues(missing)

    def _table(self) -> FileTable:
        if self._found is None:
            message = "This app keeps its threads in a store of its own, which has no files."
            raise RequestError(501, "files_unsupported", message)
        return self._found

    def _writable(self) -> FileTable:
        if self._abandoned and self._abandoned.is_set():
            raise B4Error("The run has ended, so it can no longer change the thread's files.")
        return self._table()

    async def _on_loop(self, work: Coroutine[Any, Any, _T]) -> _T:
        """A sync tool runs a loop of its own, and the store's connections belong to the server's."""
        if self._loop is None or self._loop is asyncio.get_running_loop():
            return await work
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))


def checked_name(given: str) -> str:
    name = normalize_name(given)
    if not 0 < len(name) <= MAX_NAME_CHARACTERS:
        why = f"must have from 1 to {MAX_NAME_CHARACTERS} characters"
    elif "/" in name or "\\" in name or name in (".", ".."):
        why = "is not a path, so it cannot have a slash or a backslash, or be `.` or `..`"
    elif "\ufffd" in name or any(unicodedata.category(each) in ("Cc", "Cs") for each in name):
        why = "must be valid UTF-8, with no control characters"
    else:
        return name
    raise RequestError(400, "invalid_file_name", f"A file's name {why}.")


def spool() -> IO[bytes]:
    """Holds a file between a client and the database, so that a slow client holds no transaction.

    It has no name on the disk, so even a crash leaves nothing behind.
    """
    try:
        return tempfile.SpooledTemporaryFile(_SPOOL_BYTES, dir=tempfile.gettempdir())
    except FileNotFoundError:  # the host has no folder that can be written
        return io.BytesIO()


async def receive(chunks: AsyncIterable[bytes], content: IO[bytes]) -> None:
    async for chunk in chunks:
        _check_size(content.tell() + len(chunk))
        content.write(chunk)


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise RequestError(413, "file_too_large", f"A file can have at most {MAX_FILE_BYTES >> 20} MiB.")


def _content_type(name: str, given: str | None) -> str:
    if given and not _MEDIA_TYPE.fullmatch(given):
        raise RequestError(400, "invalid_request", "The content type must be one such as `image/png`.")
    if given and given not in _UNTOLD_TYPES:
        return given
    guessed, encoding = mimetypes.guess_type(f"file{PurePosixPath(name).suffix}")
    return guessed if guessed and not encoding else UNKNOWN_TYPE


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
