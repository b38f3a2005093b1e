"""A provider for an app's tests. Its files are in memory, and it runs no program.

To test a provider, see `b4run.sandbox.conformance`.
"""

import errno
import io
import os
import posixpath
import tarfile
from collections.abc import Callable, Mapping

from ..api.sandbox_provider import WORKSPACE, Preflight, SandboxHandle, SandboxPolicy
from ..api.sandbox_rules import opens_address
from ..support import workers
from ..workspace import BackendContext, CommandResult
from ..workspace.files import as_text, too_large
from .policy import unenforced_list
from .shell import MAX_FILE_BYTES

__all__ = ["FakeSandbox"]
Answer = str | CommandResult


class FakeSandbox:
    """`commands` maps a command's text to its stdout or its whole result, or is a function that does.

    Any other command exits with 127.

    Attributes:
        files: By sandbox name, the content of each absolute path.
        running: The names that are acquired.
        ran: Every command, in order.
    """

    def __init__(self, commands: Mapping[str, Answer] | Callable[[str], Answer | None] | None = None) -> None:
        self.files: dict[str, dict[str, bytes]] = {}
        self.running: set[str] = set()
        self.ran: list[str] = []
        self._answer = commands if callable(commands) else (commands or {}).get

    async def acquire(self, name: str, policy: SandboxPolicy) -> SandboxHandle:
        self.running.add(name)
        return SandboxHandle(_Files(self.files.setdefault(name, {})), self, WORKSPACE)

    async def release(self, name: str) -> None:
        self.running.discard(name)

    async def destroy(self, name: str) -> None:
        self.running.discard(name)
        self.files.pop(name, None)

    def enforces(self, kind: str, entry: str) -> bool:
        """It stands in for the built-in providers, so it refuses what all of them refuse."""
        return opens_address(kind, entry)

    async def preflight(self, policy: SandboxPolicy) -> Preflight:
        if why := unenforced_list(self, policy):
            return Preflight(False, why)
        return Preflight(True, warnings=["FakeSandbox is for tests: it runs no command and saves no file."])

    async def run_command(self, command: str, ctx: BackendContext) -> CommandResult:
        self.ran.append(command)
        answer: Answer | None = await workers.call(self._answer, command)
        if answer is None:
            return {"stdout": "", "stderr": f"FakeSandbox has no answer for {command!r}.", "exit_code": 127}
        return {"stdout": answer, "stderr": "", "exit_code": 0} if isinstance(answer, str) else answer


class _Files:
    """A folder exists while a file is in it."""

    def __init__(self, files: dict[str, bytes]) -> None:
        self._files = files

    async def real_path(self, path: str, ctx: BackendContext) -> str:
        return posixpath.normpath(path)

    async def read_file(self, path: str, ctx: BackendContext, *, max_bytes: float | None = None) -> str:
        return as_text(path, await self.read_binary_file(path, ctx, max_bytes=max_bytes))

    async def read_binary_file(
        self, path: str, ctx: BackendContext, *, max_bytes: float | None = None
    ) -> bytes:
        if path not in self._files:
            raise _error(errno.EISDIR if self._names(path) else errno.ENOENT, path)
        if len(self._files[path]) > (limit := MAX_FILE_BYTES if max_bytes is None else max_bytes):
            raise too_large(path, limit)
        return self._files[path]

    async def write_file(self, path: str, content: str, ctx: BackendContext) -> None:
        if path == WORKSPACE or self._names(path):
            raise _error(errno.EISDIR, path)
        if any(path.startswith(f"{each}/") for each in self._files):
            raise _error(errno.ENOTDIR, path)
        self._files[path] = content.encode(errors="replace")

    async def list_dir(self, path: str, ctx: BackendContext) -> list[str]:
        if not (names := self._names(path)) and path != WORKSPACE:
            raise _error(errno.ENOTDIR if path in self._files else errno.ENOENT, path)
        return names

    async def unpack_archive(self, archive: bytes, ctx: BackendContext) -> None:
        with tarfile.open(fileobj=io.BytesIO(archive)) as members:
            for member in members:
                if member.isfile() and (file := members.extractfile(member)):
                    self._files[f"{WORKSPACE}/{member.name}"] = file.read()

    def _names(self, folder: str) -> list[str]:
        start = folder.rstrip("/") + "/"
        return sorted(
            {each[len(start) :].partition("/")[0] for each in self._files if each.startswith(start)}
        )


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)
