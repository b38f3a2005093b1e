"""The imports that one stub needs for the types in it."""

from b4c import ir
from b4c.names import Places, common_start, is_importable

from ..render import import_line


class StubImports:
    def __init__(self, folder: str, taken: set[str], places: Places) -> None:
        self._places = places
        self._folder = folder.split("/")
        self._taken = taken
        self._names: dict[tuple[str, str], str] = {}

    def spell(self, annotation: ir.Annotation) -> str:
        modules = [self._module(piece.module) for piece in annotation if isinstance(piece, ir.TypeName)]
        if None in modules:
            return "typing.Any"
        return "".join(piece if isinstance(piece, str) else self._name(piece) for piece in annotation)

    def lines(self) -> list[str]:
        return [
            import_line(module, name, alias)
            for (module, name), alias in sorted(
                self._names.items(), key=lambda item: (item[0][0][0] == ".", item)
            )
            if (module, name) != ("builtins", alias)
        ]

    def _name(self, wanted: ir.TypeName) -> str:
        module, name = self._module(wanted.module) or "", wanted.name
        if module == "typing":
            return f"typing.{name}"
        if (module, name) not in self._names:
            alias = name
            while alias in self._taken:
                alias += "_"
            self._taken.add(alias)
            self._names[module, name] = alias
        return self._names[module, name]

    def _module(self, module: str) -> str | None:
        """As the stub must spell it. None for a file that no import statement can name."""
        if not module.lower().endswith(".py"):
            return module
        path = module.removesuffix(".py").removesuffix("/__init__").split("/")
        if (root := self._places.import_root(module)) is None:
            return None
        top = len(root.split("/")) if root else 0
        shared = max(common_start(self._folder, path), top)
        if not all(map(is_importable, path[shared:])):
            return None
        # Relative inside the routes' folder, where a folder's name need not be an identifier.
        return "." * (len(self._folder) - shared + 1) * (shared > top) + ".".join(path[shared:])
