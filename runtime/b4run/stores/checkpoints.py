"""A checkpoint as rows. SQLite and Postgres hold the same ones, so a copy needs none of the app's classes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import ormsgpack
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_checkpoint_metadata,
)

from .values import Values, chain_end

Key = tuple[str, str, str]  # thread, namespace, checkpoint


class CheckpointRow(NamedTuple):
    parent_id: str | None
    channels: bytes  # each channel's version, and a reference to its value
    type: str
    data: bytes


class Write(NamedTuple):
    """A task's output is written once. Its error, interrupt or resume has a negative position, and the
    newest replaces the last."""

    task_id: str
    position: int
    task_path: str
    channel: str
    value: bytes  # a reference


def key_of(config: RunnableConfig) -> Key:
    given = config["configurable"]
    return str(given["thread_id"]), given.get("checkpoint_ns") or "", given.get("checkpoint_id") or ""


def config_of(key: Key) -> RunnableConfig:
    return {"configurable": {"thread_id": key[0], "checkpoint_ns": key[1], "checkpoint_id": key[2]}}


def conditions(config: RunnableConfig | None, before: RunnableConfig | None) -> dict[str, str]:
    """What a listing asks for: each comparison, and the value on its right."""
    wanted = config["configurable"] if config else {}
    tests = {
        "thread_id =": wanted.get("thread_id"),
        "namespace =": wanted.get("checkpoint_ns"),
        "checkpoint_id =": wanted.get("checkpoint_id"),
        "checkpoint_id <": get_checkpoint_id(before) if before else None,
    }
    return {test: str(value) for test, value in tests.items() if value is not None}


def matches(found: CheckpointTuple, filter: dict[str, Any] | None) -> bool:
    return all(found.metadata.get(name) == value for name, value in (filter or {}).items())


def pack(
    values: Values,
    config: RunnableConfig,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    new_versions: ChannelVersions,
    parent_channels: bytes | None,
) -> CheckpointRow:
    head = {**checkpoint, "channel_values": {}}
    # An older LangGraph adds the thread's id, which would be wrong in a copy of the thread.
    about = {
        name: each for name, each in get_checkpoint_metadata(config, metadata).items() if name != "thread_id"
    }
    kind, data = values.serde.dumps_typed((head, about))
    versions = checkpoint["channel_versions"]
    inherited = ormsgpack.unpackb(parent_channels) if parent_channels else {}
    # An unchanged channel is kept even if this graph lacks it: another route may share the thread.
    channels = {
        name: (version, reference)
        for name, (version, reference) in inherited.items()
        if name not in new_versions and name in versions and versions[name] == version
    }
    for name, value in checkpoint["channel_values"].items():
        if name not in channels:
            channels[name] = versions.get(name), values.put(value, name)
    return CheckpointRow(key_of(config)[2] or None, ormsgpack.packb(channels), kind, data)


def pack_writes(
    values: Values, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str
) -> Iterator[Write]:
    for index, (channel, value) in enumerate(writes):
        position = WRITES_IDX_MAP.get(channel, index)
        yield Write(task_id, position, task_path, channel, ormsgpack.packb(values.put(value)))


def unpack(values: Values, key: Key, row: CheckpointRow, writes: Iterable[Write]) -> CheckpointTuple:
    checkpoint, metadata = values.serde.loads_typed((row.type, row.data))
    for name, (_, reference) in ormsgpack.unpackb(row.channels).items():
        checkpoint["channel_values"][name] = values.get(reference, name)
    ordered = sorted(writes, key=lambda write: (write.task_path, write.task_id, write.position))
    return CheckpointTuple(
        config_of(key),
        checkpoint,
        metadata,
        config_of((key[0], key[1], row.parent_id)) if row.parent_id else None,
        [(write.task_id, write.channel, values.get(ormsgpack.unpackb(write.value))) for write in ordered],
    )


def writes_by_task(saved: CheckpointTuple) -> Iterator[tuple[list[tuple[str, Any]], str, str]]:
    """The arguments of `put_writes` that store its pending writes again. The paths keep their order."""
    tasks: dict[str, list[tuple[str, Any]]] = {}
    for task_id, channel, value in saved.pending_writes or ():
        tasks.setdefault(task_id, []).append((channel, value))
    for index, (task_id, writes) in enumerate(tasks.items()):
        # A write is known by its position, which the special ones must not shift.
        yield (
            sorted(writes, key=lambda write: write[0] in WRITES_IDX_MAP),
            task_id,
            f"{index:08}" * (index > 0),
        )


def ends_in_channels(channels: bytes) -> list[bytes]:
    """The last digest of each chain that a checkpoint refers to."""
    return [end for _, reference in ormsgpack.unpackb(channels).values() if (end := chain_end(reference))]


def end_in_write(value: bytes) -> bytes | None:
    return chain_end(ormsgpack.unpackb(value))
