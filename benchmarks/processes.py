"""What a process and all its descendants use. Linux only."""

import ctypes
import os
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tests.support.apps import clean_environment

_LIBC = ctypes.CDLL(None)
_IDLE_SECONDS = 0.5


def seconds_to_run(folder: Path, *command: str) -> float:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=clean_environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return time.perf_counter() - started


def wait_until_idle(pid: int) -> None:
    """Until it uses under a fifth of a core."""
    for _ in range(60):
        before = cpu_seconds(pid)
        time.sleep(_IDLE_SECONDS)
        if abs(cpu_seconds(pid) - before) < _IDLE_SECONDS / 5:
            return
    raise AssertionError("it never became idle")


def memory_megabytes(pid: int, field: str = "Rss") -> float:
    """`Pss` counts memory that forked processes share only once."""

    def kilobytes(pid: int) -> int:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        return next((int(line.split()[1]) for line in lines if line.startswith(f"{field}:")), 0)

    return _over_tree(pid, kilobytes) / 1000


def cpu_seconds(pid: int) -> float:
    """User and system time, with that of children that have ended."""

    def seconds(pid: int) -> float:
        after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        of_ended_children = sum(map(int, after_name[13:15])) / os.sysconf("SC_CLK_TCK")
        clock = ctypes.c_int()  # /proc counts in steps of 10 ms, which is too coarse for a few turns
        if error := _LIBC.clock_getcpuclockid(pid, ctypes.byref(clock)):
            raise OSError(error, os.strerror(error))
        return time.clock_gettime(clock.value) + of_ended_children

    return _over_tree(pid, seconds)


def _over_tree(pid: int, read: Callable[[int], float]) -> float:
    total = 0.0
    with suppress(OSError):  # a process or a thread may end between the listing and the reading
        total += read(pid)
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                children = (thread / "children").read_text().split()
                total += sum(_over_tree(int(child), read) for child in children)
    return total
