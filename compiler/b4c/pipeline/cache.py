"""What one build remembers for the next: files' digests, which hold keys, and the analysis of each file.

It only ever saves time. A cache that is damaged, or that other code wrote, is ignored.
"""

import contextlib
import hashlib
import io
import itertools
import os
import pickle
import sys
import time
import zlib
from typing import Any

import b4c
import b4run.api
import b4run.contract
from b4c.analysis.report import Report, Unit
from b4c.discovery.secrets import file_holds_key

CACHE_DIR = ".b4/cache"
# A file that changed this recently could change again within one tick of the disk's clock.
_SETTLING_NANOSECONDS = 2_000_000_000
_SHARDS = 32
_DATA_MODULES = ("b4c.ir", "b4c.diagnostics", "b4c.names", "b4c.analysis.report", "b4run.contract.codes")

_Stamp = tuple[int, int, int, int]


class Cache:
    def __init__(self, root: str, load: bool = True) -> None:
        self._folder = f"{root}/{CACHE_DIR}"
        self._version = _compiler_version()
        self._known: dict[str, tuple[_Stamp, bytes]] = {}
        self._seen: dict[str, tuple[_Stamp, bytes]] = {}
        self._inputs: dict[str, bytes] = {}
        self._known_keys: dict[bytes, bool] = {}  # by digest
        self._seen_keys: dict[bytes, bool] = {}
        self.reports: dict[Unit, Report] = {}
        self._shards: list[tuple[dict[Unit, Report], bytes]] = []
        if load:
            with contextlib.suppress(Exception):  # unpickling damaged data can raise almost anything
                self._load()

    def file_digest(self, path: str, status: os.stat_result) -> bytes:
        stamp = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
        entry = self._seen.get(path) or self._known.get(path)
        if entry is None or entry[0] != stamp:
            settled = time.time_ns() - status.st_ctime_ns > _SETTLING_NANOSECONDS
            entry = (stamp, _read_digest(path))
            if not settled:
                return entry[1]
        self._seen[path] = entry
        return entry[1]

    def holds_key(self, path: str) -> bool:
        """Whether the file holds a private key. Finding out reads all of it, and data files can be large."""
        content = self.file_digest(path, os.stat(path))
        found = self._seen_keys.get(content, self._known_keys.get(content))
        self._seen_keys[content] = file_holds_key(path) if found is None else found
        return self._seen_keys[content]

    def keep_valid_reports(self, inputs: dict[str, bytes]) -> None:
        """Forget each report that depends on an input which has changed, appeared or gone."""
        changed = {path for path, _ in inputs.items() ^ self._inputs.items()}
        self._inputs = inputs
        self.reports = {
            unit: report
            for unit, report in self.reports.items()
            if unit.file not in changed and "" not in changed and changed.isdisjoint(report.reads)
        }

    def save(self) -> None:
        # Pickling reports is slow, so they are kept in shards, and an unchanged shard keeps its bytes.
        shards: list[dict[Unit, Report]] = [{} for _ in range(_SHARDS)]
        for unit, report in self.reports.items():
            shards[zlib.crc32(unit.file.encode()) % _SHARDS][unit] = report
        pickled = [
            before[1] if before and before[0] == shard else pickle.dumps(shard)
            for shard, before in itertools.zip_longest(shards, self._shards)
        ]
        payload = pickle.dumps((self._seen, self._seen_keys, self._inputs, pickled))
        with contextlib.suppress(OSError):
            os.makedirs(self._folder, exist_ok=True)
            with open(f"{self._folder}/.gitignore", "w") as ignore:
                ignore.write("*\n")
            # A torn write fails the checksum, so it need not be atomic.
            with open(f"{self._folder}/analysis", "wb") as file:
                file.write(self._header(payload))
                file.write(payload)

    def _load(self) -> None:
        with open(f"{self._folder}/analysis", "rb") as file:
            header, payload = file.readline(), file.read()
        if header != self._header(payload):
            raise ValueError("the cache is stale or damaged")
        known, keys, inputs, pickled = _unpickled(payload)
        self._shards = [(_unpickled(each), each) for each in pickled]
        self.reports = {unit: report for shard, _ in self._shards for unit, report in shard.items()}
        self._known, self._known_keys, self._inputs = known, keys, inputs

    def _header(self, payload: bytes) -> bytes:
        return f"{self._version} {zlib.crc32(payload)}\n".encode()


class _DataUnpickler(pickle.Unpickler):
    """The cache lies inside the app, and nothing in the app may run."""

    def find_class(self, module: str, name: str) -> Any:
        found = vars(sys.modules[module]).get(name) if module in _DATA_MODULES else None
        if not (isinstance(found, type) and found.__module__ == module):
            raise pickle.UnpicklingError(f"{module}.{name} is not compiler data")
        return found


def _unpickled(content: bytes) -> Any:
    return _DataUnpickler(io.BytesIO(content)).load()


def _read_digest(path: str) -> bytes:
    hasher = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(1 << 16):
            hasher.update(chunk)
    return hasher.digest()


def _compiler_version() -> str:
    """Changes with Python and with the compiler's own files, so an install from git is covered too."""
    stamps = [
        (name, (status := os.stat(f"{folder}/{name}")).st_mtime_ns, status.st_size)
        for package in (*b4c.__path__, *b4run.api.__path__, *b4run.contract.__path__)
        for folder, _, names in os.walk(package)
        for name in names
        if name.endswith(".py")
    ]
    return hashlib.sha256(repr((sys.version, sorted(stamps))).encode()).hexdigest()
