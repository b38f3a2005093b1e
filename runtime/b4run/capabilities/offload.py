"""Saves a large tool result in the workspace, and gives the model its start and its path."""

import asyncio
import contextvars
import json
import math
import time
from collections.abc import Collection

from ..api.config import ToolOutput
from ..errors import describe
from ..support.logs import log
from ..workspace import BackendContext, outputs
from ..workspace.root import Workspace
from .base import CallContext, Capability

_NEVER = ("readFile", "listDir")  # or reading a saved result would only save it again
_PREVIEW_LINE_CHARS = 200


class Offload(Capability):
    def __init__(self, workspace: Workspace, settings: ToolOutput | None) -> None:
        settings = settings or {}
        self._workspace = workspace
        self._threshold = settings.get("offload_threshold_chars", 40_000)
        self._preview_lines = settings.get("preview_lines", 10)
        self._max_bytes = settings.get("max_bytes", 256 << 20)
        self._ttl = settings.get("ttl_seconds", 3 * 3600)
        self._throttle = settings.get("gc_throttle_seconds", 10)
        self._exempt = {*_NEVER, *settings.get("no_offload_tools", ())}
        self._collected_at = -math.inf
        self._collections: set[asyncio.Task[None]] = set()  # the loop holds tasks only weakly

    async def result(self, tool: str, content: str, ctx: CallContext, offered: Collection[str]) -> str:
        if len(content) <= self._threshold or tool in self._exempt or "readFile" not in offered:
            return content
        try:
            caller = self._workspace.caller()
            context = await self._workspace.context(caller)
            name = await outputs.save(
                self._workspace.filesystem, context, caller.output_prefix, tool, content
            )
        except Exception as error:  # the tool has run, and its result must not be lost
            log.warning("The result of %s could not be offloaded: %s", tool, describe(error))
            return content
        if time.monotonic() - self._collected_at >= self._throttle:
            self._collected_at = time.monotonic()
            task = asyncio.create_task(self._collect(context, name), context=contextvars.Context())
            self._collections.add(task)
            task.add_done_callback(self._collections.discard)
        return self._stub(content, name, _command_digest(content) if tool == "runBash" else content)

    def _stub(self, content: str, name: str, shown: str) -> str:
        lines = shown.split("\n", self._preview_lines)[: self._preview_lines]
        preview = _cut("\n".join(_cut(line, _PREVIEW_LINE_CHARS) for line in lines), self._threshold)
        return (
            f"[Tool output offloaded: {len(content):,} chars is over the limit of {self._threshold:,}.\n"
            f"Full output saved to: {outputs.FOLDER}/{name}\n"
            + (f"Preview (first {len(lines)} lines):\n{preview}\n" if lines else "")
            + "Call readFile with that path for the rest.]"
        )

    async def _collect(self, context: BackendContext, keep: str) -> None:
        try:
            await outputs.collect(
                self._workspace.filesystem,
                context,
                ttl_seconds=self._ttl,
                max_bytes=self._max_bytes,
                keep=keep,
            )
        except Exception as error:
            log.warning("Old tool outputs could not be deleted: %s", describe(error))


def _command_digest(content: str) -> str:
    """As JSON it is one line, whose start would not say whether the command failed."""
    try:
        result = json.loads(content)
        errors = result["stderr"].strip()[-_PREVIEW_LINE_CHARS // 2 :]
        return f"exitCode {result['exitCode']}; stderr ends with {errors!r}; stdout:\n{result['stdout']}"
    except (ValueError, KeyError, TypeError):  # an error result
        return content


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"
