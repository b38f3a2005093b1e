"""How much memory a process and its descendants hold, from Linux's /proc."""

import contextlib
import os
import re
from collections import defaultdict
from pathlib import Path

_HELD = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss): +(\d+) kB", re.MULTILINE)  # a shared page counts once


def memory_bytes(leader: int) -> int:
    children = defaultdict(list)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):  # it has ended
            parent = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1]
            children[int(parent)].append(int(pid))
    total, family = 0, [leader]
    for member in family:
        family += children.pop(member, [])
        with contextlib.suppress(OSError):
            total += sum(map(int, _HELD.findall(Path(f"/proc/{member}/smaps_rollup").read_bytes())))
    return total * 1024
