"""A saved assistant, and the table of them that each built-in store has."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from ..api.store import new_revision

SHARED = ""  # the owner of the operator's assistants, and of all in an app with one owner


def owner_digest(user: str) -> str:
    """Short and plain, so that any index can hold it."""
    return hashlib.sha256(json.dumps(user).encode()).hexdigest()


@dataclass(frozen=True, kw_only=True)
class SavedAssistant:
    """An assistant as it stands, or one of its versions."""

    assistant_id: str
    graph_id: str
    name: str = "Untitled"
    description: str | None = None
    config: dict[str, Any] = field(default_factory=dict)
    context: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    version: int = 1
    last_version: int = 1
    created_at: str
    updated_at: str
    owner: str = SHARED
    revision: str = field(default_factory=new_revision)

    def row(self) -> dict[str, Any]:
        names = ("assistant_id", "version", "owner", "revision")
        return {name: getattr(self, name) for name in names} | {"record": json.dumps(vars(self))}

    @classmethod
    def from_json(cls, record: str) -> Self:
        return cls(**json.loads(record))


class AssistantTable(ABC):
    @abstractmethod
    async def get(self, assistant_id: str) -> SavedAssistant | None: ...

    @abstractmethod
    async def versions(self, assistant_id: str) -> Sequence[SavedAssistant]:
        """Newest first."""

    @abstractmethod
    async def owned_by(self, owner: str) -> Sequence[SavedAssistant]: ...

    @abstractmethod
    async def containing(self, text: str) -> Sequence[SavedAssistant]:
        """Of any owner, those whose JSON has the text."""

    @abstractmethod
    async def count(self, owner: str) -> int: ...

    @abstractmethod
    async def save(self, assistant: SavedAssistant, replacing: SavedAssistant | None) -> bool:
        """Also keeps it as a version, if its number is new. False if what is stored is not `replacing`."""

    @abstractmethod
    async def delete(self, assistant: SavedAssistant) -> bool:
        """Removes it with its versions, or if it has changed, nothing."""


class SqlAssistants(AssistantTable):
    """The reads, which SQLite and Postgres share."""

    @abstractmethod
    async def _rows(self, query: str, values: dict[str, Any]) -> Sequence[Any]: ...

    async def get(self, assistant_id: str) -> SavedAssistant | None:
        return next(iter(await self._read("{assistants} WHERE assistant_id = %(key)s", assistant_id)), None)

    async def versions(self, assistant_id: str) -> Sequence[SavedAssistant]:
        source = "{assistant_versions} WHERE assistant_id = %(key)s ORDER BY version DESC"
        return await self._read(source, assistant_id)

    async def owned_by(self, owner: str) -> Sequence[SavedAssistant]:
        return await self._read("{assistants} WHERE owner = %(key)s", owner)

    async def containing(self, text: str) -> Sequence[SavedAssistant]:
        where = " WHERE replace(record, %(key)s, '') <> record"  # both databases have this function
        return await self._read("{assistants}" + (where if text else ""), text)

    async def count(self, owner: str) -> int:
        rows = await self._rows("SELECT count(*) FROM {assistants} WHERE owner = %(key)s", {"key": owner})
        return int(rows[0][0])

    async def _read(self, source: str, key: str) -> list[SavedAssistant]:
        rows = await self._rows(f"SELECT record FROM {source}", {"key": key})
        return [SavedAssistant.from_json(record) for (record,) in rows]


class EphemeralAssistants(AssistantTable):
    def __init__(self) -> None:
        self._current: dict[str, SavedAssistant] = {}
        self._versions: dict[str, dict[int, SavedAssistant]] = {}

    async def get(self, assistant_id: str) -> SavedAssistant | None:
        return self._current.get(assistant_id)

    async def versions(self, assistant_id: str) -> Sequence[SavedAssistant]:
        return [*reversed(self._versions.get(assistant_id, {}).values())]

    async def owned_by(self, owner: str) -> Sequence[SavedAssistant]:
        return [each for each in self._current.values() if each.owner == owner]

    async def containing(self, text: str) -> Sequence[SavedAssistant]:
        return [each for each in self._current.values() if text in each.row()["record"]]

    async def count(self, owner: str) -> int:
        return len(await self.owned_by(owner))

    async def save(self, assistant: SavedAssistant, replacing: SavedAssistant | None) -> bool:
        if self._current.get(id := assistant.assistant_id) != replacing:
            return False
        self._current[id] = assistant
        self._versions.setdefault(id, {}).setdefault(assistant.version, assistant)
        return True

    async def delete(self, assistant: SavedAssistant) -> bool:
        if self._current.get(id := assistant.assistant_id) != assistant:
            return False
        del self._current[id], self._versions[id]
        return True
