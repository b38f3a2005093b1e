"""A real folder that shows a command the shared files and its owner's as one.

A shared file is copied, since a command would write through a link of either kind. The copies stay for the
next command. The owner's files and the thread's outputs are hard links, there only while the command runs.
"""

import contextlib
import fcntl
import json
import os
import secrets
import shutil
import stat
import threading
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import NamedTuple

from ..permissions.subjects import is_within
from . import files, outputs
from .layout import Layout

_Stamp = tuple[int, ...]


class CheckoutSource(NamedTuple):
    path: str
    status: os.stat_result
    is_shared: bool


class _Placed(NamedTuple):
    source: CheckoutSource
    stamp: _Stamp  # of the checkout's file, to tell whether the command changed it


class CheckoutPlan(NamedTuple):
    """Keyed by the path within the workspace. A folder comes before what it holds."""

    sources: Mapping[str, CheckoutSource]
    shared: Mapping[str, os.stat_result]

    @property
    def shared_bytes(self) -> int:
        return sum(each.st_size for each in self.shared.values())


def plan(layout: Layout, command: str) -> CheckoutPlan:
    shared, removed = {}, set()
    if layout.own:
        shared = _scan(layout.root, lambda name: name != outputs.FOLDER and _is_ordinary(layout, name))
        removed = layout.removed()
    own = _scan(folder := layout.own or layout.root, lambda name: _is_ordinary(layout, name))
    removed |= {name for name, status in own.items() if not stat.S_ISDIR(status.st_mode)}
    sources: dict[str, CheckoutSource] = {}
    for name, status in shared.items():
        if name not in removed and _has_parent(name, sources):
            sources[name] = CheckoutSource(f"{layout.root}/{name}", status, True)
    for name, status in own.items():
        if name not in sources or not stat.S_ISDIR(sources[name].status.st_mode):
            sources[name] = CheckoutSource(f"{folder}/{name}", status, False)
    if saved := outputs_for(layout, command, _list(layout.outputs)):
        top = sources.setdefault(
            outputs.FOLDER, CheckoutSource(layout.outputs, os.stat(layout.outputs), False)
        )
        for name in saved if stat.S_ISDIR(top.status.st_mode) else ():
            with contextlib.suppress(FileNotFoundError):
                path = f"{layout.outputs}/{name}"
                sources[f"{outputs.FOLDER}/{name}"] = CheckoutSource(path, os.lstat(path), False)
    return CheckoutPlan(sources, shared)


def outputs_for(layout: Layout, command: str, names: Iterable[str]) -> list[str]:
    """The thread's outputs, and those of no known thread that the command names."""
    return [
        name
        for name in names
        if (layout.output_prefix in name or name in command)
        and outputs.prefix_of(f"{layout.outputs}/{name}") in ("", layout.output_prefix)
    ]


def make_private_folder(layout: Layout) -> None:
    os.makedirs(layout.checkouts, exist_ok=True)
    if not os.path.exists(ignore := f"{layout.private}/.gitignore"):
        files.write(ignore, b"*\n")


class Checkout:
    """It serves one command at a time: `fill`, the command, then `finish`. Both block."""

    def __init__(self) -> None:
        self.last_owner = ""
        self._folder = ""
        self._placed: dict[str, _Placed] = {}
        self._plan: CheckoutPlan | None = None  # set while a command may run
        self._is_discarded = False
        self._held = contextlib.ExitStack()
        self._turn = threading.RLock()  # a cancelled call goes on to `finish` while `fill` still runs

    @property
    def tree(self) -> str:
        return f"{self._folder}/workspace"

    def fill(self, layout: Layout, plan: CheckoutPlan) -> None:
        with self._turn:
            if self._is_discarded:
                return
            if not self._folder:
                self._create(layout)
            elif self.last_owner != layout.key:
                self._renew()
            self.last_owner = layout.key
            # The same path each time, since programs store it: a virtual environment does, for one.
            for number in count():
                if not os.path.exists(folder := f"{layout.checkouts}/{layout.key}-{number}"):
                    try:
                        self._move(folder)
                        break
                    except OSError:
                        if not os.path.exists(folder):
                            raise
            self._keep(list(self._placed), lambda name: _is_same(self._placed[name], plan.sources.get(name)))
            for name, source in plan.sources.items():
                if name not in self._placed:
                    with contextlib.suppress(FileNotFoundError, PermissionError):  # gone, or unreadable
                        self._place(layout, name, source)
            self._plan = plan

    def finish(self, layout: Layout) -> bool:
        """Stores what the command changed. Returns whether the checkout can be used again."""
        with self._turn:
            plan, self._plan = self._plan, None
            try:
                if plan is None:
                    self.discard()
                    return False
                found = self._scan()
                self._store(layout, plan, found)
                self._keep_shared(found)
                self._move(f"{layout.checkouts}/idle-{secrets.token_hex(8)}")
            except BaseException:
                self.discard()
                raise
            return True

    def discard(self) -> None:
        with self._turn, self._held:
            self._is_discarded = True
            if self._folder:
                files.remove_tree(self._folder)

    def _create(self, layout: Layout) -> None:
        make_private_folder(layout)
        files.sweep_checkouts(layout.checkouts)
        with files.locked(f"{layout.checkouts}.lock"):
            self._folder = f"{layout.checkouts}/idle-{secrets.token_hex(8)}"
            os.makedirs(self.tree)
            lock = self._held.enter_context(open(f"{self._folder}/lock", "ab"))  # noqa: SIM115
            fcntl.flock(lock, fcntl.LOCK_EX)

    def _move(self, folder: str) -> None:
        os.rename(self._folder, folder)
        self._folder = folder

    def _renew(self) -> None:
        """Drops what a process that outlived its command has written, and takes its working folder away."""
        self._keep_shared(self._scan())
        os.rename(self.tree, old := f"{self._folder}/old")
        os.mkdir(self.tree)
        for name, placed in self._placed.items():
            if "/" not in name:
                os.rename(f"{old}/{name}", path := f"{self.tree}/{name}")
                self._placed[name] = placed._replace(stamp=_stamp(os.lstat(path), True))
        for name in {*os.listdir(self._folder)} - {"workspace", "lock"}:
            files.remove_tree(f"{self._folder}/{name}")

    def _scan(self) -> dict[str, os.stat_result]:
        if os.path.islink(self.tree):
            os.unlink(self.tree)
        os.makedirs(self.tree, exist_ok=True)  # the command may have deleted it
        return _scan(self.tree, lambda name: True, is_scratch=True)

    def _place(self, layout: Layout, name: str, source: CheckoutSource) -> None:
        path, mode = f"{self.tree}/{name}", source.status.st_mode
        if stat.S_ISDIR(mode):
            os.mkdir(path, stat.S_IMODE(mode) | stat.S_IRWXU)
        elif stat.S_ISLNK(mode):
            os.symlink(_link_target(layout, name, source), path)
        elif not stat.S_ISREG(mode):
            return
        elif source.is_shared or not _link(source.path, path):
            shutil.copy2(source.path, path)
            if not mode & stat.S_IWUSR:
                os.chmod(path, mode | stat.S_IWUSR)
        self._placed[name] = _Placed(source, _stamp(os.lstat(path), source.is_shared))

    def _is_unchanged(self, name: str, status: os.stat_result) -> bool:
        placed = self._placed.get(name)
        return placed is not None and placed.stamp == _stamp(status, placed.source.is_shared)

    def _keep_shared(self, found: Mapping[str, os.stat_result]) -> None:
        self._keep(
            found, lambda name: self._is_unchanged(name, found[name]) and self._placed[name].source.is_shared
        )

    def _keep(self, names: Iterable[str], is_good: Callable[[str], bool]) -> None:
        kept: dict[str, _Placed] = {}
        for name in names:
            if not _has_parent(name, kept):  # it went with its folder
                continue
            if is_good(name):
                kept[name] = self._placed[name]
            else:
                files.remove_tree(f"{self.tree}/{name}")
        self._placed = kept

    def _store(self, layout: Layout, plan: CheckoutPlan, found: Mapping[str, os.stat_result]) -> None:
        own = layout.own or layout.root
        gone = [
            name
            for name, placed in self._placed.items()
            if (name not in found or stat.S_IFMT(found[name].st_mode) != stat.S_IFMT(placed.stamp[0]))
            and _is_ordinary(layout, name)
        ]
        replaced = {name for name in gone if name in found}
        for name in replaced:
            _unlink_parents(own, name)
            files.remove_tree(f"{own}/{name}")
        for name, status in found.items():
            if self._is_unchanged(name, status) or not _is_ordinary(layout, name):
                continue
            _unlink_parents(own, f"{name}/" if stat.S_ISDIR(status.st_mode) else name)
            if stat.S_ISDIR(status.st_mode):
                os.makedirs(f"{own}/{name}", exist_ok=True)
                os.chmod(f"{own}/{name}", stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
            elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                os.makedirs(os.path.dirname(f"{own}/{name}"), exist_ok=True)
                os.replace(f"{self.tree}/{name}", f"{own}/{name}")
        # Last, so that a crash in the middle of storing a `mv` loses nothing.
        for name in reversed(gone):
            path = f"{own}/{name}"
            if name not in replaced and files.resolve(folder := os.path.dirname(path)) == folder:
                with contextlib.suppress(OSError):  # it was only shared, or another run has added to it
                    (os.rmdir if stat.S_ISDIR(self._placed[name].stamp[0]) else os.unlink)(path)
        if hidden := {name for name in gone if name in plan.shared}:
            with files.locked(f"{layout.checkouts}.lock"):
                names = layout.removed() | {name for name in hidden if os.path.dirname(name) not in hidden}
                files.write(layout.removed_file, json.dumps(sorted(names)).encode())


def _is_ordinary(layout: Layout, name: str) -> bool:
    """Whether it is a file of the workspace, and not an output or something of the server's."""
    path = f"{layout.root}/{name}"
    return not (layout.is_private(path) or outputs.is_output(path))


def _unlink_parents(top: str, name: str) -> None:
    """Another command may have replaced a folder with a link, which would lead a write elsewhere."""
    for part in name.split("/")[:-1]:
        if os.path.islink(top := f"{top}/{part}"):
            os.unlink(top)


def _has_parent(name: str, among: Mapping[str, object]) -> bool:
    parent = name.rpartition("/")[0]
    return not parent or parent in among


def _stamp(status: os.stat_result, is_copy: bool) -> _Stamp:
    """No command can set the time of last change back. It also moves when a hard link comes or goes."""
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    changed = status.st_ctime_ns if is_copy else 0
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, changed


def _is_same(placed: _Placed, source: CheckoutSource | None) -> bool:
    if source is None or not source.is_shared:
        return False
    return _stamp(source.status, True) == _stamp(placed.source.status, True)


def _link(source: str, path: str) -> bool:
    try:
        os.link(source, path)
    except OSError:  # some disks have no hard links
        return False
    return True


def _link_target(layout: Layout, name: str, source: CheckoutSource) -> str:
    """A link of the shared folder must lead to the same place from here, but not back into that folder."""
    target = os.readlink(source.path)
    if source.path != f"{layout.root}/{name}":
        return target
    folder = os.path.dirname(source.path)
    end = os.path.normpath(os.path.join(folder, target))
    if not is_within(end, layout.root):
        end = files.resolve(end)
    return os.path.relpath(end, folder) if is_within(end, layout.root) else end


def _list(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def _scan(top: str, is_wanted: Callable[[str], bool], is_scratch: bool = False) -> dict[str, os.stat_result]:
    """No link is followed. In a scratch folder, a folder that a command has locked is opened again."""
    found: dict[str, os.stat_result] = {}
    pending = [""]
    while pending:
        folder = pending.pop()
        if is_scratch and not os.access(f"{top}/{folder}", os.R_OK | os.W_OK | os.X_OK):
            os.chmod(f"{top}/{folder}", stat.S_IRWXU)
        for each in _list(f"{top}/{folder}"):
            if is_wanted(name := folder + each):
                try:
                    found[name] = status = os.lstat(f"{top}/{name}")
                except FileNotFoundError:
                    continue
                if stat.S_ISDIR(status.st_mode):
                    pending.append(f"{name}/")
    return found
