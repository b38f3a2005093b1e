"""What analysis is asked, and what it answers. Loading this module does not load libcst."""

from typing import Literal, NamedTuple

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code

Role = Literal[
    "module",
    "entry",
    "tool",
    "toolset",
    "state",
    "memory",
    "schedule",
    "reducer",
    "config",
    "middleware",
    "thread_access",
    "lifespan",
    "api",
]
Finding = (
    ir.Entry | ir.Tool | ir.Toolset | ir.State | ir.Memory | ir.Schedule | ir.Reducer | ir.Config | ir.Feature
)


class Unit(NamedTuple):
    """One file, and the part that it plays. A plain `module` is only checked for syntax and imports."""

    role: Role
    file: str

    @property
    def heeds_changes(self) -> bool:
        """Whether its report depends on what any of the app's modules does to the files that it reads."""
        return self.role not in ("module", "config")


class Import(NamedTuple):
    """One imported name of an import statement, wherever in the file it stands."""

    level: int  # the number of leading dots
    module: str
    name: str | None  # None for `import module`
    line: int
    column: int
    optional: bool  # inside `try`, `if` or the like, so the code may work without it


class NeededImport(NamedTuple):
    """An indented import that the code cannot do without."""

    line: int


class Alters(NamedTuple):
    """The file changes where imports are found, the built-in names, or the working folder."""

    what: Literal["imports", "builtins", "folder"]


class UndefinedName(NamedTuple):
    name: str
    place: "Place"
    at_start: bool  # importing the file certainly evaluates it
    hint: str


class PathUse(NamedTuple):
    path: str  # from the working folder; of a computed path, the folder that it starts with
    place: "Place"
    writes: bool
    is_expected: bool = False  # the code allows for its absence


class VariableUse(NamedTuple):
    name: str
    place: "Place"
    kind: Literal["needs", "reads", "sets"]


class Place(NamedTuple):
    file: str
    line: int
    column: int
    width: int

    def diagnostic(self, code: Code, message: str, hint: str) -> Diagnostic:
        return Diagnostic(code, message, self.file, hint, (), self.line, self.column, self.width)


class KeyUse(NamedTuple):
    """A key of `ctx.params`, of `ctx.state`, or of a tool's update to the state."""

    owner: str  # the file of the tool or the route whose code leads here
    place: Place
    mapping: str  # "params", "state" or "update"
    key: str
    is_optional: bool  # if several routes share the code, it may expect some to lack the key


class ToolUse(NamedTuple):
    """`ctx.tools.<name>`, and the call of it if that is in sight."""

    owner: str
    place: Place
    name: str
    keywords: tuple[tuple[str, Place], ...]
    is_complete: bool  # it is a call, with no `**spread`
    has_positional: bool
    may_be_missing: bool  # the code allows for that
    is_optional: bool  # as for a `KeyUse`


class GraphFindings(NamedTuple):
    """Of one graph. A function that several graphs share is at fault only where it suits none of them."""

    certain: tuple[Diagnostic, ...]
    suspected: tuple[Diagnostic, ...]
    sound: tuple[Place, ...]


# What a reader of bodies passes on to `checks`. The cache holds only the types of this module and of `ir`.
Fact = tuple[object, ...]


class ToolMention(NamedTuple):
    """A name in an agent's `system_prompt`, where a tool's name could stand."""

    name: str
    place: Place
    # `tool`: the words say that it is one. `call`: so they do, unless the agent writes code. `maybe`: only
    # if the app has such a tool. `listed`: as `call`, if a list also names a tool that the agent has.
    reading: Literal["tool", "call", "maybe", "listed"]


class Change(NamedTuple):
    """What one module may do to the object that another one, `file`, knows as `name`."""

    file: str
    name: str
    path: tuple[str, ...]  # this and the next two are as in a `Touch`
    inside: bool
    how: str
    changer: str


class Report(NamedTuple):
    value: Finding | None  # None after an error
    diagnostics: tuple[Diagnostic, ...]
    imports: tuple[Import, ...]
    # Every path whose content or absence the answer depends on. It is cached until one of them changes.
    reads: tuple[str, ...]
    # What can be imported from the file, or None if that is open. One string is quick to cache.
    names: str | None = None
    imports_dynamically: bool = False
    facts: tuple[Fact, ...] = ()
    changes: tuple[Change, ...] = ()  # what the file does to other modules
    assumed: tuple[Change, ...] = ()  # what analysis was told that others do to the files in `reads`
