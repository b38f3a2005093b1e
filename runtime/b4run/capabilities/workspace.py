"""The file and shell tools, and `AGENTS.md` in the prompt."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any

from pydantic import Field

from ..errors import B4Error, describe
from ..permissions.subjects import is_within
from ..support.logs import log
from ..workspace import files
from ..workspace.overlay import Overlay
from ..workspace.root import Workspace
from .base import BuiltIn, CallContext, Capability

_NOTES = "AGENTS.md"
_MAX_NOTES_BYTES = 64 * 1024

_Path = Annotated[str, Field(description="Relative to the workspace.")]


class WorkspaceTools(Capability):
    prompt_is_editable = True

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

        async def run_bash(command: str, ctx: CallContext) -> dict[str, Any]:
            done = await workspace.run(command, ctx.gate, workspace.caller())
            return {"stdout": done["stdout"], "stderr": done["stderr"], "exitCode": done["exit_code"]}

        self.tools = (
            BuiltIn("listDir", _list_dir),
            BuiltIn("readFile", _read_file),
            BuiltIn("writeFile", _write_file),
            BuiltIn("runBash", run_bash),
        )

    async def prompt(self, state: Mapping[str, Any], offered: Collection[str]) -> str:
        overlay = await self._workspace.notes(self._workspace.caller())
        notes = overlay and await _read_notes(overlay)
        return f"# Memory\n\n{notes}" if notes else ""


async def _list_dir(ctx: CallContext, path: _Path = ".") -> list[str]:
    return await ctx.fs.list_dir(path)


async def _read_file(path: _Path, ctx: CallContext) -> str:
    return await ctx.fs.read_file(path)


async def _write_file(path: _Path, content: str, ctx: CallContext) -> str:
    written = await ctx.fs.write_file(path, content)
    return f"wrote {written['bytes_written']} bytes to {path}"


async def _read_notes(overlay: Overlay) -> str:
    """An agent can write this file, so nothing about it may fail a turn."""
    try:
        path = await overlay.resolve(_NOTES)
        if not is_within(path, overlay.layout.root) or overlay.layout.is_private(path):
            raise B4Error("it is a link that leaves the workspace.")
        text: str = await overlay.read(overlay.backend.read_file, path, _MAX_NOTES_BYTES)
    except FileNotFoundError:
        return ""
    except files.FileTooLarge:
        return f"{_NOTES} was not loaded, because it is larger than {_MAX_NOTES_BYTES // 1024} KiB."
    except (OSError, B4Error) as error:
        log.warning("%s is left out of the prompt: %s", _NOTES, describe(error))
        return ""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").strip()
