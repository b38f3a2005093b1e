"""Brings the shared folder up to date with the bundle, and leaves alone what an agent has changed."""

import contextlib
import hashlib
import json
import os
import shutil
import stat
import subprocess
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import TypedDict

from ..support.data_folder import THREADS_FILE
from ..support.logs import log
from . import files

_ABSENT = ""
_OTHER = "other"  # a folder, a link, or anything else that no bundle holds
_EXECUTABLE = "+x"
_SEEDING_SECONDS = 60


class _Record(TypedDict):
    started: float  # of the last process that deployed
    # For each file, the versions that are no agent's work: one, or more while a deploy is unfinished.
    versions: dict[str, list[str]]
    # Each bundled file's version, with the status that it had, so that a restart need not read it again.
    bundled: dict[str, tuple[str, str]]


def deploy(bundled: str | None, root: str, data: str, started: float) -> None:
    """`started` is when this process was. One that is older than the last deploy does not undo it."""
    path = os.path.join(data, "workspace.json")
    if bundled is None and not os.path.exists(path):
        return
    os.makedirs(data, mode=0o700, exist_ok=True)
    with files.locked(os.path.join(data, "workspace.lock")):
        before = _load(path) if os.path.isdir(root) else None
        if before and started < before["started"] <= time.time():
            return
        source = bundled or ""
        seen = _read_bundle(source, before["bundled"] if before else {})
        new = {name: version for name, (version, _) in seen.items()}
        known = before["versions"] if before else _adopt(root, data, new)
        changes = {
            name: version
            for name in sorted({*known, *new}, key=lambda name: (name in new, name))  # removals first
            if known.get(name) != [version := new.get(name, _ABSENT)]
        }

        def save(versions: Mapping[str, list[str]]) -> None:
            record = _Record(started=started, versions=dict(versions), bundled=seen)
            files.write(os.path.abspath(path), json.dumps(record).encode())

        old = {name: known.get(name, [_ABSENT]) for name in changes}
        if changes:  # first, or after a crash the files that did arrive would pass for an agent's
            save(known | {name: sorted({*old[name], version}) for name, version in changes.items()})
        os.makedirs(root, exist_ok=True)
        scratch = os.path.join(root, ".b4-deploy")  # inside, since the folder may be a disk of its own
        drafts = _stage(source, [name for name in changes if name in new], scratch)
        kept = []
        for name, version in changes.items():
            if _update(drafts.get(name, ""), root, name, version, old[name]):
                known[name] = [version]
            else:
                kept.append(name)
        shutil.rmtree(scratch, ignore_errors=True)
        save({name: versions for name, versions in known.items() if name in new})
    if kept:
        names = ", ".join(kept[:10]) + (f" and {len(kept) - 10} more" if len(kept) > 10 else "")
        log.warning(
            "These files of %s stay as they are, since an agent may have changed them: %s", root, names
        )


def _load(path: str) -> _Record | None:
    try:
        with open(path, "rb") as file:
            record: _Record = json.load(file)
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise OSError(f"{path} is damaged ({error}), and can be deleted") from error
    return record


def _read_bundle(bundled: str, before: Mapping[str, tuple[str, str]]) -> dict[str, tuple[str, str]]:
    def fail(error: OSError) -> None:  # or the folder's files would pass for removed
        raise error

    found = {}
    walk = os.walk(bundled, onerror=fail, followlinks=True) if os.path.isdir(bundled) else ()
    for folder, _, names in walk:
        for path in (os.path.join(folder, name) for name in names):
            name, status = os.path.relpath(path, bundled), os.stat(path)
            stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            version, stamp_before = before.get(name, ("", ""))
            if stamp != stamp_before:
                version = _hash(path) + (_EXECUTABLE if status.st_mode & stat.S_IXUSR else "")
            found[name] = (version, stamp)
    return found


def _hash(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _content(path: str) -> str:
    if files.resolve(path) != path:
        return _OTHER
    try:
        return _hash(path) if stat.S_ISREG(os.lstat(path).st_mode) else _OTHER
    except FileNotFoundError:
        return _ABSENT
    except (NotADirectoryError, PermissionError):
        return _OTHER


def _stage(bundled: str, names: list[str], scratch: str) -> dict[str, str]:
    """Copies that are safely on the disk, so that a rename puts each in place whole."""

    def sync(path: str) -> None:
        with open(path, "rb") as file:
            os.fsync(file.fileno())

    shutil.rmtree(scratch, ignore_errors=True)  # of a deploy that crashed
    drafts = {name: os.path.join(scratch, str(number)) for number, name in enumerate(names)}
    if drafts:
        os.mkdir(scratch)
    for name, draft in drafts.items():
        shutil.copy2(os.path.join(bundled, name), draft)
        os.chmod(draft, os.stat(draft).st_mode | stat.S_IWUSR)  # a bundle is often deployed read-only
    with ThreadPoolExecutor(32) as pool:  # the disk joins flushes that wait together
        list(pool.map(sync, drafts.values()))
    return drafts


def _update(draft: str, root: str, name: str, version: str, old: list[str]) -> bool:
    """False if an agent has changed the file. Modes do not count as a change, since some disks have none."""
    path = os.path.join(root, name)
    folder = os.path.dirname(path)
    if _content(path) not in {each.removesuffix(_EXECUTABLE) for each in (*old, version)}:
        return False
    if version == _ABSENT:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        with contextlib.suppress(OSError):
            while folder != root:
                os.rmdir(folder)
                folder = os.path.dirname(folder)
        return True
    os.makedirs(folder, exist_ok=True)
    os.replace(draft, path)
    return True


def _adopt(root: str, data: str, new: Mapping[str, str]) -> dict[str, list[str]]:
    """The versions in a folder that was seeded with no record.

    Seeding kept the bundle's times, so a file that is older than the folder was never written there. A copy
    of the folder is younger than all of its files, so the file must also be older than the first thread.
    That is evidence and no proof, so what will be replaced is saved first.
    """
    if not os.path.isdir(root):
        return {}
    known = {}
    seeded = _birth(root)
    limit = min(seeded, _first_thread(data))
    for name, version in new.items():
        path = os.path.join(root, name)
        content = _content(path)
        if content == version.removesuffix(_EXECUTABLE):
            known[name] = [version]
        elif (
            content not in (_ABSENT, _OTHER)
            and os.stat(path).st_mtime < limit
            and _birth(path) < seeded + _SEEDING_SECONDS
        ):
            saved = os.path.join(data, "workspace.replaced", name)
            os.makedirs(os.path.dirname(saved), exist_ok=True)
            shutil.copy2(path, saved)
            log.warning("The bundle's %s replaces the workspace's, which is saved as %s.", name, saved)
            known[name] = [content]
    return known


def _birth(path: str) -> float:
    """0 where the disk does not say. On Linux, Python cannot ask for it."""
    if born := getattr(os.stat(path), "st_birthtime", None):
        return float(born)
    try:
        command = ["stat", "-c", "%.9W", "--", path]
        return float(subprocess.check_output(command, env={"PATH": os.defpath}, stderr=subprocess.DEVNULL))
    except (OSError, ValueError, subprocess.CalledProcessError):
        return 0


def _first_thread(data: str) -> float:
    """When the oldest thread in the data folder's own store was made."""
    import sqlite3

    if not os.path.exists(path := os.path.join(data, THREADS_FILE)):
        return time.time()
    try:
        with contextlib.closing(sqlite3.connect(path)) as db:
            (first,) = db.execute("SELECT min(json_extract(record, '$.created_at')) FROM threads").fetchone()
    except sqlite3.Error:
        return 0
    return datetime.fromisoformat(first).timestamp() if first else time.time()
