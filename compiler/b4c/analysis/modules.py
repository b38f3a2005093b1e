"""Finds the module that an import means, and remembers which paths the answer depends on."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence

from b4c.names import folders_above, top_module_path
from b4run.contract.codes import Code

from .known import ROUTE_STUB
from .syntax import nodes
from .syntax.checking import Checked, check_ahead
from .syntax.source import ParsedFile, read_checked, read_source
from .values import AppModule, External, Unknown

_CONFIG_MODULE = "b4_config"
_CACHED_FILES = 512
_CACHED_CHARACTERS = 8_000_000


class Library:
    """The app's files, with the most recently used ones kept parsed. It outlives a unit."""

    def __init__(self, root: str, files: frozenset[str], newer_python: str | None) -> None:
        self.files = files
        self.folders = folders_above(files)
        self._root = root
        self._newer_python = newer_python
        self._sources: OrderedDict[str, ParsedFile] = OrderedDict()
        self._characters = 0

    def read_ahead(self, files: Sequence[str], checked: Mapping[str, Checked]) -> None:
        unread = [file for file in files if file not in checked and file not in self._sources]
        for file, source in read_checked({**checked, **check_ahead(self._root, unread)}).items():
            if file not in self._sources:
                self._keep(file, source)

    def source(self, file: str) -> ParsedFile:
        if file in self._sources:
            self._sources.move_to_end(file)
            return self._sources[file]
        source = read_source(self._root, file, self._newer_python)
        # Python's own limit depends on how deep the stack is right now.
        if not (source.error and source.error.code is Code.LIMIT):
            self._keep(file, source)
        return source

    def _keep(self, file: str, source: ParsedFile) -> None:
        self._sources[file] = source
        self._characters += source.size
        while len(self._sources) > _CACHED_FILES or self._characters > _CACHED_CHARACTERS:
            self._characters -= self._sources.popitem(last=False)[1].size


class Modules:
    """One unit's view of the library."""

    def __init__(self, library: Library, file: str, top_modules: Mapping[str, str]) -> None:
        self._file = file
        self._top_modules = top_modules
        self.reads: set[str] = set()
        self._library = library
        self._sources: dict[str, ParsedFile] = {}
        self._found: dict[tuple[str, int, str], AppModule | External | Unknown] = {}

    def source(self, file: str) -> ParsedFile:
        if file not in self._sources:
            self.reads.add(file)
            self._sources[file] = self._library.source(file)
        return self._sources[file]

    def imported(self) -> Iterator[nodes.Module]:
        """The unit's module, and the app's modules that it imports at any depth."""
        pending, seen = [self._file], {self._file}
        while pending:
            source = self.source(file := pending.pop())
            if source.module:
                yield source.module
            loaded: list[AppModule | None] = [*map(self._package, sorted(folders_above([file])))]
            for each in source.imports:
                if isinstance(found := self.find(file, each.level, each.module), AppModule):
                    loaded += (found, self.submodule(found, each.name) if each.name else None)
            for module in loaded:
                if module and module.file and module.file not in seen:
                    seen.add(module.file)
                    pending.append(module.file)

    def find(self, importer: str, level: int, dotted: str) -> AppModule | External | Unknown:
        key = (importer if level else "", level, dotted)
        found = self._found.get(key) or self._find(*key)
        if not isinstance(found, Unknown):  # no two of those are the same value
            self._found[key] = found
        return found

    def _find(self, importer: str, level: int, dotted: str) -> AppModule | External | Unknown:
        parts = dotted.split(".") if dotted else []
        if parts[-1:] == ["_route"]:
            return External(ROUTE_STUB)
        if level:
            folder = importer.split("/")[:-level]
            found = self._package("/".join(folder)) if folder else None
        else:
            first = parts.pop(0)
            found = self._at(top_module_path(first, self._top_modules)) or (
                self._at(first) if first == _CONFIG_MODULE else None
            )
            if found is None:
                return External(dotted)
        for part in parts:
            found = found and self.submodule(found, part)
        return found or Unknown(f"the app has no module `{'.' * level}{dotted}`")

    def submodule(self, package: AppModule, name: str) -> AppModule | None:
        return None if package.file == f"{package.path}.py" else self._at(f"{package.path}/{name}")

    def _at(self, path: str) -> AppModule | None:
        candidates = (f"{path}/__init__.py", f"{path}.py")
        self.reads.update(candidates, (path,))
        for file in candidates:
            if file in self._library.files:
                return AppModule(path, file)
        return AppModule(path, None) if path in self._library.folders else None

    def _package(self, path: str) -> AppModule:
        file = f"{path}/__init__.py"
        self.reads.add(file)
        return AppModule(path, file if file in self._library.files else None)
