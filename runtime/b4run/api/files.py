"""A thread's files, as `ctx.files` gives them."""

from typing import NamedTuple, Protocol


class FileInfo(NamedTuple):
    """The name, size in bytes and type of one of a thread's files."""

    name: str
    size: int  # in bytes
    content_type: str
    updated_at: str


class Files(Protocol):
    """The thread's files, which its subagents share. A sync tool calls these methods through `asyncio.run`.

    A write is stored at once, and stays even if the run fails or is rolled back.
    """

    async def read(self, name: str) -> bytes:
        """Returns the file's content, or raises `FileNotFoundError`."""

    async def write(self, name: str, data: bytes | str, content_type: str | None = None) -> FileInfo:
        """Stores or replaces a file. Text is stored as UTF-8. By default, the name tells the type."""

    async def delete(self, name: str) -> None:
        """Deletes the file, if there is one."""

    async def list(self) -> list[FileInfo]:
        """Lists the files, in the order of their names."""
