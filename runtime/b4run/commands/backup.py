"""`python -m b4run.commands.backup FOLDER`, which is what `b4c data backup` runs. Exit status 2: no backup.

A backup is itself a data folder, so restoring it needs no tool. It also holds a workspace that lies outside.
"""

import argparse
import errno
import os
import shutil
import signal
import sqlite3
import stat
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from ..errors import StoreError, describe
from ..support.data_folder import data_folder

_SQLITE_HEADER = b"SQLite format 3\0"
_SIDE_FILES = ("-wal", "-shm", "-journal")
_LOCKS = "owners"  # of live processes, which a restored folder has none of
_SANDBOXES = "sandboxes"
_EXTERNAL_WORKSPACE = "workspace.external"  # the data folder can have a `workspace` of its own
_CHUNK_BYTES = 2**20
_BUSY_SECONDS = 30
_SNAPSHOT_TRIES = 10_000


def back_up(data: Path, target: Path, workspace: Path | None = None, *, needs_data: bool = True) -> bool:
    """Whether it copied `workspace` from outside. Raises `StoreError`, having made nothing at `target`."""
    try:
        entries = [*data.iterdir()] if data.is_dir() else []
        covered = [each.resolve() for each in (data, *entries)]
        external = workspace.resolve() if workspace and workspace.is_dir() else None
        if external and any(map(external.is_relative_to, covered)):
            external = None
        if not entries and (needs_data or not external):
            raise StoreError(f"there is no data in {data}. Set B4_DATA_DIR to the folder that has it.")
        if os.path.lexists(target):
            raise StoreError(f"{target} already exists. Give the name of a new folder.")
        if any(map(target.resolve().is_relative_to, covered)):
            raise StoreError(f"{target} is inside the data folder. Give a folder outside it.")
        if external and target.resolve().is_relative_to(external):
            raise StoreError(f"{target} is inside the workspace. Give a folder outside it.")
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix=f".{target.name}.", suffix=".partial", dir=target.parent))
        try:
            if entries:
                _copy_data(data, draft, [_EXTERNAL_WORKSPACE] if external else [])
            if external:
                _copy(None, external, draft / _EXTERNAL_WORKSPACE, may_open_databases=True)
            _finish(draft, (data if entries else draft).stat())
            draft.rename(target)
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)
            raise
        _sync(target.parent)
    except (OSError, sqlite3.Error, RecursionError) as error:
        raise StoreError(f"{data} cannot be backed up to {target}: {error}. No backup was made.") from error
    return external is not None


def _copy_data(data: Path, draft: Path, skipped: Sequence[str]) -> None:
    """The databases come first, so that no file is older than the threads that refer to it."""
    databases = [path.name for path in sorted(data.glob("*.sqlite"), reverse=True) if path.is_file()]
    _copy_databases([(data / name, draft / name) for name in databases])
    for name in databases:
        _finish(draft / name, (data / name).stat())
    done = {_LOCKS, *skipped, *(name + suffix for name in databases for suffix in ("", *_SIDE_FILES))}
    for name in sorted(os.listdir(data)):
        if name not in done:
            # A link at this level is the operator's, such as to another disk. Deeper ones stay links.
            done.update(_copy(None, (data / name).resolve(), draft / name, name != _SANDBOXES))


def _copy_databases(pairs: Sequence[tuple[Path, Path]]) -> None:
    """All as they were at one moment, so that the queue and the threads agree. It keeps no writer waiting."""
    with ExitStack() as stack:

        def connect(path: Path) -> sqlite3.Connection:
            uri = f"{path.absolute().as_uri()}?mode=rw"
            connection = sqlite3.connect(uri, uri=True, timeout=_BUSY_SECONDS, isolation_level=None)
            return stack.enter_context(closing(connection))

        readers = [connect(source) for source, _ in pairs]
        watchers = [connect(source) for source, _ in pairs[:-1]]
        for _ in range(_SNAPSHOT_TRIES):
            before = _versions(watchers)
            for reader in readers:
                reader.rollback()
                reader.execute("BEGIN")
            _versions(readers)  # the first read fixes what a transaction sees
            if _versions(watchers) == before:  # none of the others changed before the last was fixed
                break
        else:
            raise sqlite3.OperationalError("the databases changed at every try to read them together")
        for reader, (_, copy) in zip(readers, pairs, strict=True):
            with closing(sqlite3.connect(copy)) as writer:
                reader.backup(writer)  # in one step, since a backup in several restarts at each write
            reader.rollback()


def _versions(connections: Sequence[sqlite3.Connection]) -> list[int]:
    return [each.execute("PRAGMA data_version").fetchone()[0] for each in connections]


def _copy(parent: int | None, source: Path, copy: Path, may_open_databases: bool) -> list[str]:
    """Gives the names beside it that the copy makes needless, such as a database's log.

    It goes by way of the open `parent` folder, so a link that an agent makes meanwhile is never followed.
    """
    name = source if parent is None else source.name
    try:
        status = os.stat(name, dir_fd=parent, follow_symlinks=False)
        if stat.S_ISLNK(status.st_mode):
            copy.symlink_to(os.readlink(name, dir_fd=parent))
            return []
        if not (stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode)):  # a pipe or a socket
            return []
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    except OSError as error:
        if error.errno == errno.ENOENT:  # it was deleted meanwhile
            return []
        raise OSError(error.errno, error.strerror, str(source)) from error
    needless = []
    try:
        status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode):
            copy.mkdir()
            done: set[str] = set()
            for child in sorted(os.listdir(descriptor)):
                if child not in done:
                    done.update(_copy(descriptor, source / child, copy / child, may_open_databases))
        elif may_open_databases and _copy_if_database(descriptor, source, copy):
            needless = [copy.name + suffix for suffix in _SIDE_FILES]
        else:
            _copy_bytes(descriptor, status.st_size, copy)
    finally:
        os.close(descriptor)
    _finish(copy, status)
    return needless


def _copy_if_database(descriptor: int, source: Path, copy: Path) -> bool:
    if os.pread(descriptor, len(_SQLITE_HEADER), 0) != _SQLITE_HEADER:
        return False
    try:
        _copy_databases([(source, copy)])
    except sqlite3.DatabaseError as error:
        if isinstance(error, sqlite3.OperationalError):
            raise
        return False  # a damaged file of the app's is kept as it is
    return True


def _copy_bytes(descriptor: int, size: int, copy: Path) -> None:
    """No more than `size`, since the file may keep growing. A sparse file stays sparse."""
    with copy.open("wb") as file:
        while chunk := os.read(descriptor, min(_CHUNK_BYTES, size - file.tell())):
            if chunk.count(0) == len(chunk):
                file.seek(len(chunk), os.SEEK_CUR)
            else:
                file.write(chunk)
        file.truncate()


def _finish(copy: Path, original: os.stat_result) -> None:
    _sync(copy)
    with suppress(PermissionError):  # only root can give a file away
        os.chown(copy, original.st_uid, original.st_gid)
    copy.chmod(stat.S_IMODE(original.st_mode) & ~(stat.S_ISUID | stat.S_ISGID))
    os.utime(copy, ns=(original.st_atime_ns, original.st_mtime_ns))


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def main() -> int:
    parser = argparse.ArgumentParser("python -m b4run.commands.backup", description="Back up B4_DATA_DIR.")
    parser.add_argument("folder", type=Path, help="a new folder for the backup")
    data, target = data_folder().absolute(), parser.parse_args().folder.absolute()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that the draft is removed
    workspace, has_postgres = os.environ.get("B4_WORKSPACE_DIR"), bool(os.environ.get("B4_DATABASE_URL"))
    try:
        is_external = back_up(
            data, target, Path(workspace) if workspace else None, needs_data=not has_postgres
        )
    except StoreError as error:
        print(f"error: {describe(error)}", file=sys.stderr)
        return 2
    print(f"Backed up {data} to {target}.")
    if has_postgres:
        print("What is in Postgres is not part of it.")
    if is_external:
        print(f"The workspace is in {target / _EXTERNAL_WORKSPACE}. To restore it, put that at {workspace}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
