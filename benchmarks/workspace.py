"""What a workspace costs for each owner: `python -m benchmarks.workspace [FILES] [OWNERS]`."""

import asyncio
import os
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from b4run.permissions import Gate, Policy
from b4run.workspace import outputs
from b4run.workspace.layout import CallingRun
from b4run.workspace.root import Workspace

FILE_BYTES = 10_000
OUTPUTS = 6_500  # as many of the smallest as the default limit holds
GATE = Gate(Policy({"mode": "bypass"}), None, None)


def caller(number: int | None) -> CallingRun:
    return CallingRun(f"t{number}", threading.Event(), None if number is None else f"user:{number}")


async def report(what: str, work: Callable[[int], Awaitable[object]], times: int = 1) -> None:
    seconds = []
    for number in range(times):
        start = time.perf_counter()
        await work(number)
        seconds.append(time.perf_counter() - start)
    print(f"{what}: {statistics.median(seconds) * 1000:,.1f} ms")


async def measure(home: Path, files: int, owners: int) -> None:
    for number in range(files):
        (folder := home / f"bundle/{number // 100}").mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.md").write_text("x" * FILE_BYTES)

    def make() -> Workspace:
        return Workspace(str(home / "bundle"), None, lambda: caller(None))

    await report("first start", lambda _: make().root())
    await report("restart", lambda _: make().root())
    space = make()
    await report("an owner's write", lambda n: space.fs(GATE, caller(n)).write_file("notes.md", "x"), owners)
    used = sum(each.stat().st_blocks * 512 for each in (home / "data/workspace/.b4-private").rglob("*"))
    print(f"disk for an owner with one small file: {used / owners / 1024:.1f} KiB")
    await report("read, one owner", lambda _: space.fs(GATE, caller(None)).read_file("0/0.md"), 200)
    await report("read, many owners", lambda n: space.fs(GATE, caller(n)).read_file("0/0.md"), 200)
    await report("command, one owner", lambda _: space.run("true", GATE, caller(None)), 9)
    await report("first command", lambda _: space.run("true", GATE, caller(0)))
    await report("command, another owner each time", lambda n: space.run("true", GATE, caller(n + 1)), 9)
    await space.close()
    context = await space.context(caller(0))
    for number in range(OUTPUTS):
        await outputs.save(space.filesystem, context, caller(number).output_prefix, "big", "x")
    await report(
        "clean-up of outputs",
        lambda _: outputs.collect(space.filesystem, context, ttl_seconds=3600, max_bytes=1 << 30, keep=""),
        5,
    )
    await report("deleting a thread's outputs", lambda n: space.forget(caller(n), with_files=False), 9)


def main(files: int = 10_000, owners: int = 10_000) -> None:
    with tempfile.TemporaryDirectory() as home:
        os.environ.pop("B4_WORKSPACE_DIR", None)
        os.environ["B4_DATA_DIR"] = f"{home}/data"
        asyncio.run(measure(Path(home), files, owners))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
