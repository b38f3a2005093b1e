"""Whether a module has the name that `from module import name` asks for. In doubt, it has."""

import contextlib
import os
import re
from functools import cached_property

import b4run
from b4c.names import identifier, package_name
from b4run.contract.hints import suggest

Fault = tuple[str, str]  # a message and a hint
_ASSIGNED_ATTRIBUTE = re.compile(rb"""\.(\w+) *=(?!=)|setattr\([^,\n]+, *["'](\w+)""")


class ImportedNames:
    def __init__(self, root: str, modules: frozenset[str]) -> None:
        self.by_file: dict[str, str | None] = {}  # as in a `Report`
        self._root = root
        self._modules = modules
        self._split: dict[str, frozenset[str]] = {}

    def defined_in(self, file: str) -> frozenset[str] | None:
        if (names := self.by_file.get(file)) is None:
            return None
        if file not in self._split:
            self._split[file] = frozenset(names.split())
        return self._split[file]

    def check(self, path: str, name: str) -> Fault | None:
        """`path` is a package's folder, or a module's file without `.py`."""
        file = next((each for each in (f"{path}/__init__.py", f"{path}.py") if each in self._modules), None)
        defined = self.defined_in(file) if file else frozenset()
        if defined is None or name in defined or name.startswith("__") or name == "*":
            return None
        choices = defined | _members(f"{self._root}/{path}")
        if name in choices or name in self._assigned:
            return None
        message = f"{file} defines no `{name}`" if file else f"{path} has no module `{name}`"
        otherwise = f"Define it in {file}." if file else f"Create `{path}/{name}.py`."
        return message, suggest(name, choices - {"", "__pycache__", "__init__"}, otherwise)

    @cached_property
    def _assigned(self) -> set[str]:
        """One module can give another a name: `db.pool = ...`. Only an app with a suspect pays for this."""
        names: set[str] = set()
        for module in self._modules:
            with contextlib.suppress(OSError), open(f"{self._root}/{module}", "rb") as file:
                names.update(b"".join(found).decode() for found in _ASSIGNED_ATTRIBUTE.findall(file.read()))
        return names


def check_runtime_name(name: str) -> Fault | None:
    if name == "*" or hasattr(b4run, name) or name in _members(b4run.__path__[0]):
        return None
    return f"`b4run` has no `{name}`", suggest(name, b4run.__all__)


def _members(folder: str) -> set[str]:
    """The names that a folder's entries may have in a bundle."""
    with contextlib.suppress(OSError):
        return {
            package_name(entry.name) if entry.is_dir() else identifier(entry.name.partition(".")[0])
            for entry in list(os.scandir(folder))
            if entry.is_dir() or entry.name.endswith((".py", ".so"))
        }
    return set()
