"""Runs the commands of an app that has owners, each where it sees only its owner's workspace."""

import asyncio
import os
import shlex
import threading

from ..api.backends import BackendContext, CommandResult, ExecBackend, FilesystemBackend
from ..errors import B4Error
from ..permissions import Policy
from ..support import workers
from . import checkout, outputs
from .checkout import Checkout
from .confinement import Confinement, current_confinement
from .layout import PRIVATE, Layout

# Each running command has a copy of the shared files. Past both of these, the next one waits for its turn.
_COPIES = 4
_COPIED_BYTES = 2 << 30
_POLL_SECONDS = 0.05

_COPY_IN = """mkdir -p {own}/{outputs} && shopt -s dotglob nullglob && for name in *; do
  case $name in {private} | {outputs}) ;; *) cp -RPpn -- "$name" {own}/ ;; esac
done; for name in {saved}; do cp -p "{outputs}/$name" {own}/{outputs}/; done; test -d {own}"""
_DROP_COPIES = """cd {own} || exit; find . -type f -exec sh -c \\
  'for name; do cmp -s "$name" "../../../$name" && rm -f "$name"; done' sh {{}} +; rmdir {outputs}"""


class OwnerCommands:
    """`filesystem` is the app's own backend, if both are: only then can the files be on another machine."""

    def __init__(self, backend: ExecBackend, filesystem: FilesystemBackend | None) -> None:
        self._backend = backend
        self._filesystem = filesystem
        self._is_remote = None if filesystem else False
        self._idle: list[Checkout] = []
        self._running = 0
        self._remote_owners: set[str] = set()
        self._lock = threading.Lock()  # LangGraph's server may use several event loops

    async def run(self, command: str, ctx: BackendContext, layout: Layout, policy: Policy) -> CommandResult:
        confinement = Confinement(policy, [layout.root, *filter(None, [layout.data])])
        token = current_confinement.set(None if policy.mode == "bypass" else confinement)
        try:
            if await asyncio.to_thread(_is_read_only, layout.root):  # so nobody has files or outputs there
                return await self._run(command, ctx)
            if self._is_remote is None:
                self._is_remote = await self._find_remote(ctx, layout)
            return await (self._run_remotely if self._is_remote else self._run_here)(command, ctx, layout)
        finally:
            current_confinement.reset(token)

    async def close(self) -> None:
        while self._idle:
            await asyncio.to_thread(self._idle.pop().discard)

    async def _run(self, command: str, ctx: BackendContext) -> CommandResult:
        result: CommandResult = await workers.call(self._backend.run_command, command, ctx)
        return result

    async def _run_here(self, command: str, ctx: BackendContext, layout: Layout) -> CommandResult:
        plan = await asyncio.to_thread(checkout.plan, layout, command)
        size, has_waited = plan.shared_bytes, False
        while (taken := self._take(layout.key, size)) is None:
            has_waited = True
            await asyncio.sleep(_POLL_SECONDS)
        try:
            if has_waited:
                plan = await asyncio.to_thread(checkout.plan, layout, command)
            await asyncio.to_thread(taken.fill, layout, plan)
            return await self._run(command, ctx._replace(workspace_root=taken.tree))
        finally:
            await asyncio.shield(asyncio.to_thread(self._finish, taken, layout))

    def _take(self, owner: str, size: int) -> Checkout | None:
        with self._lock:
            if self._running >= _COPIES and (self._running + 1) * size > _COPIED_BYTES:
                return None
            self._running += 1
            self._idle.sort(key=lambda each: each.last_owner == owner)
            return self._idle.pop() if self._idle else Checkout()

    def _finish(self, taken: Checkout, layout: Layout) -> None:
        is_kept = False
        try:
            is_kept = taken.finish(layout)
        finally:
            with self._lock:
                self._running -= 1
                if is_kept := is_kept and len(self._idle) < _COPIES:
                    self._idle.append(taken)
        if not is_kept:
            taken.discard()

    async def _find_remote(self, ctx: BackendContext, layout: Layout) -> bool:
        """Whether neither backend sees a file that was made on this machine."""
        await asyncio.to_thread(checkout.make_private_folder, layout)
        if ".gitignore" in await self._names(layout.private, ctx):
            return False
        return (await self._run(f"test -e {PRIVATE}/.gitignore", ctx))["exit_code"] == 1

    async def _run_remotely(self, command: str, ctx: BackendContext, layout: Layout) -> CommandResult:
        """In the owner's folder, which has copies of the shared files for as long as the command runs."""
        if not layout.own:
            return await self._run(command, ctx)
        own = os.path.relpath(layout.own, layout.root)
        saved = checkout.outputs_for(layout, command, await self._names(layout.outputs, ctx))
        names = {"own": own, "private": PRIVATE, "outputs": outputs.FOLDER, "saved": shlex.join(saved)}
        while not self._claim(own):
            await asyncio.sleep(_POLL_SECONDS)
        try:
            copied = await self._run(_COPY_IN.format_map(names), ctx)
            if copied["exit_code"]:
                raise B4Error(f"The folder for the command could not be made: {copied['stderr'].strip()}")
            return await self._run(command, ctx._replace(workspace_root=layout.own))
        finally:
            try:
                await self._run(_DROP_COPIES.format_map(names), ctx._replace(cancelled=threading.Event()))
            finally:
                self._remote_owners.discard(own)

    def _claim(self, own: str) -> bool:
        with self._lock:
            is_free = own not in self._remote_owners
            self._remote_owners.add(own)
            return is_free

    async def _names(self, folder: str, ctx: BackendContext) -> list[str]:
        assert self._filesystem
        try:
            return list(await workers.call(self._filesystem.list_dir, folder, ctx))
        except Exception:  # backends differ in what they raise for a missing folder
            return []


def _is_read_only(root: str) -> bool:
    return os.path.isdir(root) and bool(os.statvfs(root).f_flag & os.ST_RDONLY)
