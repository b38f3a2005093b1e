"""A thread's files, as `ctx.files` gives them."""

from typing import NamedTuple, Protocol


class FileInfo(NamedTuple):
    name: str
    size: int  # in bytes
    content_type: str
    updated_at: str


class Files(Protocol):
    """A sync tool calls these through `asyncio.run`."""

    async def read(self, name: str) -> bytes:
        """Raises `FileNotFoundError`."""

    async def write(self, name: str, data: bytes | str, content_type: str | None = None) -> FileInfo:
        """Replaces a file of that name. Text is stored as UTF-8. By default, the name tells the type."""

    async def delete(self, name: str) -> None:
        """A file that is not there is no error."""

    async def list(self) -> list[FileInfo]:
        """In the order of their names."""
