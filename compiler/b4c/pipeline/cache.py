"""What one build remembers for the next: files' digests, the analysis of each file, and rendered text.

It only ever saves time. A cache that is damaged, or that other code wrote, is ignored.
"""

import contextlib
import hashlib
import io
import os
import pickle
import sys
import time
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import b4c
import b4c_targets
import b4run.api
import b4run.contract
from b4c import ir
from b4c.analysis.report import Report, Unit
from b4c.discovery.secrets import file_holds_key
from b4c_targets.render import Renderings

CACHE_DIR = ".b4/cache"
# A moved project's own `.gitignore` does not list `.b4`, where local runs keep their conversations.
_IGNORED = b"/*\n!/build/\n"
# A file that changed this recently could change again within one tick of the disk's clock.
_SETTLING_NANOSECONDS = 2_000_000_000
_TICK_NANOSECONDS = 20_000_000  # twice the longest tick of a disk that keeps fine times
_SHARDS = 32
_MOST_FOLDERS = 8
_DATA_MODULES = ("b4c.ir", "b4c.diagnostics", "b4c.names", "b4c.analysis.report", "b4run.contract.codes")

_Digests = dict[str, tuple[int, bytes]]  # by path: the file's stamp, and its digest


class _Folder:
    """The digests of the app's files, or of one bundle's. Only those that a build asks for are kept."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled
        self.known: _Digests = _unpickled(pickled) if pickled else {}
        self.seen: _Digests = {}
        self.written: list[tuple[int, str]] = []  # each path, after the time at which it was written

    def pickled(self) -> bytes:
        recently = time.time_ns() - _TICK_NANOSECONDS
        for changed_at, path in self.written:
            if changed_at > recently:  # an edit right after the build could leave the same stamp
                self.seen.pop(path, None)
        return self._pickled if self._pickled and self.seen == self.known else pickle.dumps(self.seen)


class Cache:
    def __init__(self, root: str, load: bool = True) -> None:
        self._root = root
        self._version = _compiler_version()
        self._folders: dict[str, _Folder] = {}
        self._pickled_folders: dict[str, bytes] = {}
        self._inputs: Mapping[str, bytes] = {}
        self._known_keys: dict[bytes, bool] = {}  # by digest
        self._seen_keys: dict[bytes, bool] = {}
        self.reports: dict[Unit, Report] = {}
        self.renderings = Renderings()
        # Pickling reports is slow, so they are kept in shards, and an unchanged shard keeps its bytes.
        self._shards: list[dict[Unit, Report]] = [{} for _ in range(_SHARDS)]
        self._pickled_shards: dict[int, bytes] = {}
        if load:
            with contextlib.suppress(Exception):  # unpickling damaged data can raise almost anything
                self._load()

    def file_digest(
        self, folder: str, path: str, status: os.stat_result, written: bytes | None = None
    ) -> bytes:
        """`written` is the digest of a file that the caller has just written, so it need not be read."""
        if (files := self._folders.get(folder)) is None:
            files = self._folders[folder] = _Folder(self._pickled_folders.get(folder, b""))
        changed_at = status.st_ctime_ns
        stamp = hash((status.st_mtime_ns, changed_at, status.st_size, status.st_ino))
        if written:
            if changed_at % (_TICK_NANOSECONDS // 2):  # the disk keeps fine times
                files.seen[path] = (stamp, written)
                files.written.append((changed_at, path))
            return written
        entry = files.seen.get(path) or files.known.get(path)
        if entry is None or entry[0] != stamp:
            settled = time.time_ns() - changed_at > _SETTLING_NANOSECONDS
            entry = (stamp, _read_digest(f"{folder}/{path}"))
            if not settled:
                return entry[1]
        files.seen[path] = entry
        return entry[1]

    def holds_key(self, path: str) -> bool:
        """Whether the file holds a private key. Finding out reads all of it, and data files can be large."""
        file = f"{self._root}/{path}"
        content = self.file_digest(self._root, path, os.stat(file))
        found = self._seen_keys.get(content, self._known_keys.get(content))
        self._seen_keys[content] = file_holds_key(file) if found is None else found
        return self._seen_keys[content]

    def keep_valid_reports(self, inputs: Mapping[str, bytes]) -> None:
        """Forget each report that depends on an input which has changed, appeared or gone."""
        before, self._inputs = self._inputs, inputs
        changed = {path for path, digest in inputs.items() if before.get(path) != digest}
        if not (changed := changed | (before.keys() - inputs.keys())):
            return
        for unit in [
            unit
            for unit, report in self.reports.items()
            if "" in changed or unit.file in changed or not changed.isdisjoint(report.reads)
        ]:
            del self.reports[unit], self._changing_shard(unit)[unit]

    def add_report(self, unit: Unit, report: Report) -> None:
        self.reports[unit] = self._changing_shard(unit)[unit] = report

    def save(self) -> None:
        for number, shard in enumerate(self._shards):
            if number not in self._pickled_shards:
                self._pickled_shards[number] = _pickled(_sharing_equal_parts(shard))
        folders = {name: each.pickled() for name, each in self._folders.items()}
        for name, pickled in self._pickled_folders.items():
            if name not in folders and len(folders) < _MOST_FOLDERS and os.path.isdir(name):
                folders[name] = pickled
        renderings = self.renderings.to_keep()
        sections = [
            pickle.dumps((self._seen_keys, self._inputs, list(folders), list(renderings))),
            *(self._pickled_shards[number] for number in range(_SHARDS)),
            *folders.values(),
            *renderings.values(),
        ]
        folder = f"{self._root}/{CACHE_DIR}"
        with contextlib.suppress(OSError):
            os.makedirs(folder, exist_ok=True)
            if not os.path.lexists(ignore_file := f"{os.path.dirname(folder)}/.gitignore"):
                _overwrite(ignore_file, _IGNORED)
            # A torn write fails the checksum, so it need not be atomic.
            _overwrite(f"{folder}/analysis", self._header(sections), *sections)

    def _load(self) -> None:
        with open(f"{self._root}/{CACHE_DIR}/analysis", "rb") as file:
            header = file.readline()
            sections = [file.read(int(length)) for length in header.split()[2:]]
        if header != self._header(sections):
            raise ValueError("the cache is stale or damaged")
        rest = iter(sections)
        keys, inputs, folders, renderings = _unpickled(next(rest))
        pickled = dict(zip(range(_SHARDS), rest, strict=False))
        self._shards = [_unpickled(each) for each in pickled.values()]
        for shard in self._shards:
            self.reports |= shard
        self._known_keys, self._inputs, self._pickled_shards = keys, inputs, pickled
        self._pickled_folders = dict(zip(folders, rest, strict=False))
        self.renderings = Renderings(dict(zip(renderings, rest, strict=True)))

    def _changing_shard(self, unit: Unit) -> dict[Unit, Report]:
        number = zlib.crc32(unit.file.encode()) % _SHARDS
        self._pickled_shards.pop(number, None)
        return self._shards[number]

    def _header(self, sections: list[bytes]) -> bytes:
        checksum = 0
        for each in sections:
            checksum = zlib.crc32(each, checksum)
        return f"{self._version} {checksum} {' '.join(str(len(each)) for each in sections)}\n".encode()


def _sharing_equal_parts(reports: dict[Unit, Report]) -> dict[Unit, Report]:
    """Files repeat each other's imports and arguments. Pickle stores and loads a shared object only once."""
    wholes: dict[tuple[Any, ...], tuple[Any, ...]] = {}
    parts: dict[Any, Any] = {}

    def share(whole: tuple[Any, ...]) -> tuple[Any, ...]:
        if (found := wholes.get(whole)) is None:
            found = wholes[whole] = tuple(map(parts.setdefault, whole, whole))
        return found

    compact = {}
    for unit, report in reports.items():
        if isinstance(value := report.value, ir.Tool):
            signature = value.signature
            arguments, result = share(signature.arguments), share(signature.result)
            value = value._replace(signature=signature._replace(arguments=arguments, result=result))
        compact[unit] = report._replace(value=value, imports=share(report.imports), reads=share(report.reads))
    return compact


def _overwrite(path: str, *parts: bytes) -> None:
    """In place, because ext4 flushes a file that was emptied first."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
        file.writelines(parts)
        file.truncate()


def _named_tuple(kind: type[tuple[Any, ...]], items: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple.__new__(kind, items)


class _DataPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        return (_named_tuple, (type(value), tuple(value))) if isinstance(value, tuple) else NotImplemented


class _DataUnpickler(pickle.Unpickler):
    """The cache lies inside the app, and nothing in the app may run."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _named_tuple.__name__):
            return tuple.__new__  # the same, with no Python code to run for each
        found = vars(sys.modules[module]).get(name) if module in _DATA_MODULES else None
        if not (isinstance(found, type) and found.__module__ == module):
            raise pickle.UnpicklingError(f"{module}.{name} is not compiler data")
        return found


def _pickled(value: object) -> bytes:
    _DataPickler(stream := io.BytesIO()).dump(value)
    return stream.getvalue()


def _unpickled(content: bytes) -> Any:
    return _DataUnpickler(io.BytesIO(content)).load()


def _read_digest(path: str) -> bytes:
    hasher, descriptor = hashlib.sha256(), os.open(path, os.O_RDONLY)
    try:
        while chunk := os.read(descriptor, 1 << 16):
            hasher.update(chunk)
    finally:
        os.close(descriptor)
    return hasher.digest()


def _compiler_version() -> str:
    """Changes with Python and with the compiler's own files, so an install from git is covered too."""
    stamps = [
        (name, (status := os.stat(f"{folder}/{name}")).st_mtime_ns, status.st_size)
        for package in (b4c, b4c_targets, b4run.api, b4run.contract)
        for folder, names in _source_folders(package.__path__[0])
        for name in names
        if name.endswith((".py", ".jinja"))
    ]
    return hashlib.sha256(repr((sys.version, sorted(stamps))).encode()).hexdigest()


def _source_folders(top: str) -> Iterator[tuple[str, list[str]]]:
    for folder, below, names in os.walk(top):
        below[:] = [name for name in below if name != "__pycache__"]
        yield folder, names
