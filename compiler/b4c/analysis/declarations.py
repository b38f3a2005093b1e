"""What `b4c diff` needs beyond the IR: whole options, with a digest in place of each computed part.

No build reads these, so no build pays for them.
"""

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from b4c import ir
from b4c.names import WORKSPACE, is_within

from . import known
from .evaluator import Evaluator
from .fingerprints import Cursor, Fingerprints
from .interrupts import Interrupts
from .mentions import Mentions
from .modules import Library, Modules
from .schemas import documents
from .values import AppClass, Called, Member, Method, TooComplex, Unknown, Value

_MAX_DEPTH = 20
_UNKNOWN = Unknown("it is computed")


@dataclass(frozen=True)
class Computed:
    """A value that only running the app would give. Two are equal if the same code gives them."""

    digest: str


class GraphFacts(NamedTuple):
    state: ir.Schema | None = None
    input: ir.Schema | None = None  # if it is a pydantic model, since no other kind is validated


def _data_digest(path: str) -> str:
    """Git may check a file out with other line ends than it stores."""
    digest = hashlib.sha256()
    with open(path, encoding="latin-1") as file:
        while text := file.read(1 << 20):
            digest.update(text.encode("latin-1"))
    return digest.hexdigest()


class Declarations:
    def __init__(self, root: str, app: ir.App) -> None:
        modules = [each.path for each in app.files if each.path.endswith(".py")]
        data: dict[str, list[str]] = defaultdict(list)
        for each in app.files:
            if not (each.path.endswith(".py") or is_within(each.path, WORKSPACE)):
                data[each.path.rpartition("/")[2]].append(f"{root}/{each.path}")
        self._library = Library(root, frozenset(modules), None)
        self._top_modules = app.places.top_modules
        digests = cache(lambda name: "".join(map(_data_digest, data.get(name, ()))))
        self._prints = Fingerprints(root, Modules(self._library, "", self._top_modules), modules, digests)
        self._interrupts: dict[tuple[str, str], Interrupts] = {}

    def options(self, file: str, name: str, keys: tuple[str, ...]) -> dict[str, Any]:
        """These keywords of the exported `Agent(...)`, `Config(...)` or the like. An absent one is None."""
        call, cursor = self._export(file, name)[1], self._prints.export(file, name)
        if not (
            isinstance(call, Called)
            and known.from_b4run(call.function, "Agent", "Config", "Memory", "Schedule")
        ):
            return dict.fromkeys(keys, Computed(self._prints.digest(cursor)))
        return self._keywords(call, cursor, keys)

    def constant(self, file: str, name: str) -> Any:
        """None if the file does not bind the name."""
        if not self._prints.binds(file, name):
            return None
        return self._fold(self._export(file, name)[1], self._prints.export(file, name))

    def digest(self, file: str, name: str | None = None, *steps: object) -> Computed:
        """Of the whole file, or of what it exports, or of a part of that."""
        cursor = self._prints.export(file, name) if name else self._prints.module(file)
        for step in steps:
            cursor = self._prints.step(cursor, step)
        return Computed(self._prints.digest(cursor))

    def mentions(self, file: str, name: str) -> Mentions:
        return Mentions(self._prints, self._prints.export(file, name))

    def interrupts(self, file: str, name: str) -> Interrupts:
        if (file, name) not in self._interrupts:  # every route asks about a shared tool
            self._interrupts[file, name] = Interrupts(self._prints, self._prints.export(file, name))
        return self._interrupts[file, name]

    def graph(self, file: str) -> GraphFacts:
        evaluator, value = self._export(file, "graph")
        while isinstance(value, Called) and isinstance(value.function, Method):
            value = value.function.of
        if isinstance(value, Called) and known.from_langchain(value.function, "StateGraph"):
            state = value.arguments[0] if value.arguments else value.keywords.get("state_schema")
            given = value.keywords.get("input_schema") or state
        elif classes := self.mentions(file, "graph").outermost_schemas():  # it is built in a function
            state, given = (
                evaluator.names.export(module, each[1])
                if each and (module := evaluator.modules.source(each[0]).module)
                else None
                for each in classes
            )
        else:
            return GraphFacts()
        try:
            is_model = isinstance(given, AppClass) and (
                "pydantic.BaseModel" in evaluator.classes.lineage(given).outside
            )
            return GraphFacts(
                documents.type_document(evaluator, state).schema if isinstance(state, AppClass) else None,
                documents.type_document(evaluator, given).schema if is_model else None,
            )
        except (TooComplex, RecursionError):
            return GraphFacts()

    def _export(self, file: str, name: str) -> tuple[Evaluator, Value]:
        modules = Modules(self._library, file, self._top_modules)
        evaluator, module = Evaluator(modules), modules.source(file).module
        try:
            return evaluator, evaluator.names.export(module, name) if module else _UNKNOWN
        except (TooComplex, RecursionError):
            return evaluator, _UNKNOWN

    def _keywords(self, call: Called, cursor: Cursor, keys: tuple[str, ...]) -> dict[str, Any]:
        absent = _UNKNOWN if call.open else None
        return {
            key: self._fold(call.keywords.get(key, absent), self._prints.step(cursor, key)) for key in keys
        }

    def _fold(self, value: Value, cursor: Cursor, depth: int = 0) -> Any:
        if value is None or isinstance(value, int | float | str):
            if value is None or not cursor.changers:
                return value
        elif isinstance(value, Member) and value.mixin is str:
            return value.value
        elif cursor.changers or depth > _MAX_DEPTH:
            pass
        elif type(value) is list or type(value) is tuple:
            return [self._fold(v, self._prints.step(cursor, k), depth + 1) for k, v in enumerate(value)]
        elif isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {k: self._fold(v, self._prints.step(cursor, k), depth + 1) for k, v in value.items()}
        elif isinstance(value, Called) and known.from_b4run(value.function, "Jwt"):
            return self._keywords(value, cursor, ("secret", "jwks_url", "issuer", "audience", "roles_claim"))
        return Computed(self._prints.digest(cursor))
