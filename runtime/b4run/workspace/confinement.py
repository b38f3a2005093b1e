"""Keeps an owner's command away from other owners' files and the server's, with Linux's Landlock.

Landlock needs no privilege and no program. It only allows: a rule opens all that is below its path.
"""

import contextlib
import ctypes
import glob
import os
import stat
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from ..errors import B4Error
from ..permissions import Policy
from ..permissions.subjects import is_within
from .layout import server_folders

_Started = TypeVar("_Started")

# From linux/landlock.h and linux/prctl.h.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH, _SET_NO_NEW_PRIVS = 1, 1, 38
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 1 << 1, 1 << 2, 1 << 3
_MAKE_CHAR, _MAKE_BLOCK, _REFER, _TRUNCATE = 1 << 6, 1 << 11, 1 << 13, 1 << 14
_SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS = 0b11

_ALL = (_TRUNCATE << 1) - 1
_READ = _EXECUTE | _READ_FILE | _READ_DIR
_WRITE = _ALL & ~(_READ | _MAKE_CHAR | _MAKE_BLOCK)
_OF_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE

# Secrets are often mounted in /etc, and /proc has every process's environment and command line.
_SYSTEM = """
    /usr /bin /sbin /lib /lib32 /lib64 /nix/store /var/cache/fontconfig
    /etc/alternatives /etc/ca-certificates /etc/crypto-policies /etc/fonts /etc/gai.conf /etc/gitconfig
    /etc/group /etc/host.conf /etc/hosts /etc/ImageMagick* /etc/java* /etc/ld.so.* /etc/ld-musl-*
    /etc/locale.alias /etc/localtime /etc/magic /etc/mime.types /etc/nsswitch.conf
    /etc/*-release /etc/debian_version /etc/pki/tls/openssl.cnf
    /etc/passwd /etc/perl /etc/pki/ca-trust /etc/pki/tls/certs /etc/protocols /etc/python3*
    /etc/resolv.conf /etc/services /etc/ssl/cert.pem /etc/ssl/certs /etc/ssl/openssl.cnf /etc/timezone
    /proc/cpuinfo /proc/filesystems /proc/loadavg /proc/meminfo /proc/stat /proc/sys/vm /proc/uptime
    /sys/devices/system/cpu /sys/fs/cgroup /sys/kernel/mm
"""
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
_SHARED_MEMORY = "/dev/shm"  # semaphores need it, and all owners share it, so its names cannot be listed
_BESIDE_PROGRAMS = ("lib", "lib64", "libexec", "pyvenv.cfg")


class Confinement(NamedTuple):
    """What limits a command. `private` has the folders that hold every owner's data."""

    policy: Policy
    private: Sequence[str]

    def start(self, spawn: Callable[[], _Started], own: Sequence[str], search_path: str) -> _Started:
        """Calls `spawn` so that the process is confined. `own` has the folders that are the command's."""
        ruleset = _Ruleset()
        try:
            for path, rights in self._rules(search_path):
                ruleset.allow(path, rights)
            for path in own:
                ruleset.allow(os.path.realpath(path), _READ | _WRITE)
            return ruleset.call_restricted(spawn)
        finally:
            ruleset.close()

    def _rules(self, search_path: str) -> Iterator[tuple[str, int]]:
        servers = server_folders()
        programs = {os.path.realpath(each) for each in _program_paths(search_path)}.difference(servers)
        for paths, rights, operation in (
            ([*programs, *_DEVICES, *self.policy.allowed("readFile")], _READ, "readFile"),
            ([_SHARED_MEMORY], _READ_FILE, "readFile"),
            ([*_DEVICES, _SHARED_MEMORY, *self.policy.allowed("writeFile")], _WRITE, "writeFile"),
        ):
            closed = [*self.private, *map(os.path.realpath, self.policy.denied(operation))]
            for path in map(os.path.normpath, filter(os.path.isabs, paths)):
                # As for the file tools, a link in an allow rule is not followed.
                if os.path.realpath(path) == path and not any(is_within(path, each) for each in closed):
                    yield from ((each, rights) for each in _without(path, [*closed, *servers]))


# Set around the call of an exec backend, so that it also reaches a `LocalExec` that is wrapped.
current_confinement: ContextVar[Confinement | None] = ContextVar("b4_confinement", default=None)


def _program_paths(search_path: str) -> Iterator[str]:
    for pattern in _SYSTEM.split():
        yield from glob.glob(pattern)
    for folder in (*search_path.split(os.pathsep), f"{sys.base_prefix}/bin"):
        if os.path.isabs(folder):
            yield folder
            yield from (os.path.join(folder, os.pardir, name) for name in _BESIDE_PROGRAMS)


def _without(path: str, left_out: Iterable[str]) -> Iterator[str]:
    """Paths that cover `path`, apart from those of `left_out` that are below it."""
    below = [each for each in left_out if each != path and each.startswith(os.path.join(path, ""))]
    if not below:
        yield path
        return
    with contextlib.suppress(OSError):
        for name in os.listdir(path):
            if (child := os.path.join(path, name)) not in below:
                yield from _without(child, below)


class _Ruleset:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        try:
            version = self._call(self._libc.syscall, _CREATE_RULESET, None, 0, _ASK_VERSION)
        except OSError as error:
            raise B4Error(
                "The command was not run: this machine has no Landlock, which keeps a command away from "
                "other users' files. Use a sandbox, or `LocalExec(confine=False)` if every user is trusted."
            ) from error
        # A kernel refuses the rights that came after its version.
        self._known = _ALL & ~(_TRUNCATE if version < 3 else 0) & ~(_REFER if version < 2 else 0)
        scopes = _SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS if version >= 6 else 0
        settings = struct.pack("=QQQ", self._known, 0, scopes)
        self._descriptor = self._call(self._libc.syscall, _CREATE_RULESET, settings, len(settings), 0)

    def allow(self, path: str, rights: int) -> None:
        try:
            opened = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:  # it is missing, or closed to the server too
            return
        try:
            if not stat.S_ISDIR(os.fstat(opened).st_mode):
                rights &= _OF_FILES
            rule = struct.pack("=Qi", rights & self._known, opened)
            self._call(self._libc.syscall, _ADD_RULE, self._descriptor, _PATH_BENEATH, rule, 0)
        finally:
            os.close(opened)

    def call_restricted(self, function: Callable[[], _Started]) -> _Started:
        """The rules bind a thread and its children for good, so they get a thread that then ends."""
        result: Future[_Started] = Future()

        def restricted() -> None:
            try:
                self._call(self._libc.prctl, _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
                self._call(self._libc.syscall, _RESTRICT_SELF, self._descriptor, 0)
                result.set_result(function())
            except BaseException as error:
                result.set_exception(error)

        thread = threading.Thread(target=restricted, name="b4run-confined", daemon=True)
        thread.start()
        thread.join()
        # The child may trace that thread, and so read the server's memory, until the kernel has removed it.
        while os.path.exists(f"/proc/self/task/{thread.native_id}"):
            time.sleep(0.001)
        return result.result()

    def close(self) -> None:
        os.close(self._descriptor)

    @staticmethod
    def _call(function: Callable[..., int], *arguments: int | bytes | None) -> int:
        result = function(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments))
        if result < 0:
            raise OSError(number := ctypes.get_errno(), os.strerror(number))
        return result
