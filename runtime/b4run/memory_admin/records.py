"""The commands that review and delete records."""

import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable, Mapping

from ..api.memory import MemorySettings
from ..api.memory_records import now
from ..api.memory_store import walk
from ..contract.memory import DEFAULT_EPISODE_CAP
from ..memory import BrowseQuery, MemoryStore, writes
from ..support.words import folded
from ..support.workers import call
from .output import CommandFailed, Printer, count, printable, safe_json

Command = Callable[[MemoryStore, MemorySettings, Namespace, Printer], Awaitable[None]]


async def _list(store: MemoryStore, settings: MemorySettings, given: Namespace, output: Printer) -> None:
    """Prints as it reads, so that a large store need not fit in memory."""
    text = folded(getattr(given, "query", ""))
    status = None if given.status == "all" else given.status
    found = 0
    if output.as_json:
        output.stream.write('{"records": [')
    async for record in walk(store, BrowseQuery(namespace_prefix=given.namespace, status=status, now=now())):
        if text in folded(record.content) or text in folded(record.namespace):
            if output.as_json:
                output.stream.write((",\n" if found else "\n") + safe_json(record.to_json()))
            output.line(f"{record.id}  {record.status}  {record.kind}  {record.namespace}  {record.content}")
            found += 1
    if output.as_json:
        output.stream.write("\n]}\n")
    elif not found:
        output.line(f"No {status} records." if status else "No records.")


async def _inspect(store: MemoryStore, settings: MemorySettings, given: Namespace, output: Printer) -> None:
    record = await store.get(given.id)
    if not record:
        raise writes.NoSuchMemory(given.id)
    print(safe_json(record.to_json(), 2), file=output.stream)


async def _approve(store: MemoryStore, settings: MemorySettings, given: Namespace, output: Printer) -> None:
    written = await writes.approve(store, given.id)
    text = f"Approved {given.id}."
    if written.action == "deduped":
        text += f" It was known already, as {written.record.id}."
    if written.superseded:
        text += f" It superseded {', '.join(each.id for each in written.superseded)}."
    output.result(text, written.to_json())


async def _reject(store: MemoryStore, settings: MemorySettings, given: Namespace, output: Printer) -> None:
    await writes.reject(store, given.id)
    output.result(f"Rejected {given.id}.", {"deleted": given.id})


async def _forget(store: MemoryStore, settings: MemorySettings, given: Namespace, output: Printer) -> None:
    if not await store.delete(given.id):
        raise writes.NoSuchMemory(given.id)
    output.result(f"Forgot {given.id}.", {"deleted": given.id})


async def _prune(store: MemoryStore, settings: MemorySettings, given: Namespace, output: Printer) -> None:
    cap = settings.get("episodes", {}).get("cap", DEFAULT_EPISODE_CAP) if given.cap is None else given.cap
    expired, over_cap = await store.prune(now(), given.namespace, cap)
    output.result(
        f"Pruned {count(expired, 'expired record')}, and {count(over_cap, 'episode')} over the cap.",
        {"deletedExpired": expired, "deletedOverCap": over_cap},
    )


async def _erase(store: MemoryStore, settings: MemorySettings, given: Namespace, output: Printer) -> None:
    name = given.namespace
    if not name:  # as from a shell variable that is not set
        raise CommandFailed("the namespace is empty.", 2)
    if not given.yes:
        if not sys.stdin.isatty():
            raise CommandFailed(
                "there is no terminal to confirm at. Give --yes to erase without a question.", 2
            )
        total = (await store.browse(BrowseQuery(namespace=name, limit=1))).total
        question = f"Erase {count(total, 'record')} of {printable(name)} for good? [y/N] "
        print(question, end="", file=sys.stderr, flush=True)
        if (await call(sys.stdin.readline)).strip().lower() not in ("y", "yes"):
            raise CommandFailed("nothing was erased.")
    erased = await store.erase(name)
    hint = "" if erased else " A namespace must be given whole, as `list --status all` shows it."
    output.result(f"Erased {count(erased, 'record')} of {name}.{hint}", {"namespace": name, "erased": erased})


COMMANDS: Mapping[str, Command] = {
    "list": _list,
    "search": _list,
    "inspect": _inspect,
    "approve": _approve,
    "reject": _reject,
    "forget": _forget,
    "prune": _prune,
    "erase": _erase,
}
