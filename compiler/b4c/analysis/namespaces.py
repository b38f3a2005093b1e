"""What a name means at a place, across the app's modules.

A name is known only if every binding that can be in force there gives the same value.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from b4c import ir
from b4c.names import SOURCE_ROOT

from . import known
from .changes import is_changed
from .syntax import nodes
from .values import (
    END,
    AppClass,
    AppModule,
    External,
    Missing,
    Site,
    Unknown,
    Value,
    identity,
)

if TYPE_CHECKING:
    from .evaluator import Evaluator

_UNBOUND = object()


class Namespaces:
    def __init__(self, evaluator: Evaluator) -> None:
        self.late_imports: set[ir.LateImport] = set()
        self._evaluator = evaluator
        self._modules = evaluator.modules
        self._values: dict[tuple[str, int, str], Value] = {}
        self._stars: dict[tuple[str, str], bool | None] = {}

    def lookup(self, name: str, place: Site) -> Value:
        if place.cls and (value := self._in_class(name, place.cls, place)) is not _UNBOUND:
            return value
        if name in place.type_parameters:
            return place.type_parameters[name]
        module = place.module
        bound = module.scope.bindings
        if name in known.BUILTINS and not (name in bound or "*" in bound or name in module.unstable):
            return known.member("builtins", name)
        value = self._in_module(name, module, place.order, place.lazy)
        if value is not _UNBOUND:
            return value
        for binding in reversed(self._bindings(name, module)):
            if binding.when == "type_checking":
                return self._late(binding, module)
        if name in known.BUILTINS:
            return known.member("builtins", name)
        if module.dynamic or self._is_submodule(module, name):
            return Unknown(f"`{name}` may be defined by code in {module.file}")
        # Python 3.14 evaluates annotations late, so a name from further down is not certainly an error.
        if place.order != END and self._in_module(name, module) is not _UNBOUND:
            return Unknown(f"`{name}` is used before {module.file} defines it")
        choices = (*module.scope.bindings, "bool", "bytes", "dict", "float", "int", "list", "str", "tuple")
        return Missing(f"`{name}` is not defined in {module.file}", name, choices)

    def export(self, module: nodes.Module, name: str) -> Value:
        """What `name` holds once the module has run."""
        value = self._in_module(name, module)
        if value is not _UNBOUND:
            return value
        if module.dynamic or "__getattr__" in module.scope.bindings:
            return Unknown(f"`{name}` may be defined by code in {module.file}")
        return Missing(f"{module.file} defines no `{name}`", name, tuple(module.scope.bindings))

    def binds(self, module: nodes.Module, name: str) -> bool:
        """Whether a statement binds `name` at run time. A star import that only might is not enough."""
        live = _in_force(self._bindings(name, module, guess=False), END, lazy=False)
        return name in module.unstable or any(type(b.definition) is not nodes.Deleted for b in live)

    def listed(self, module: nodes.Module) -> Value:
        """The module's `__all__`, or None."""
        return self.export(module, "__all__") if "__all__" in module.scope.bindings else None

    def attribute(self, owner: AppModule, name: str) -> Value:
        if name == "_route":
            return External(known.ROUTE_STUB)
        submodule = self._modules.submodule(owner, name)
        if owner.file is None:
            return submodule or Missing(f"{owner.path} has no module `{name}`", name, ())
        module = self._modules.source(owner.file).module
        if module is None:
            return submodule or Unknown(f"{owner.file} has an error")
        if submodule and not self.binds(module, name):
            return submodule
        if submodule and any(type(b.definition) is not nodes.Imported for b in self._bindings(name, module)):
            return Unknown(f"`{name}` is both a module and a name in {owner.file}")
        return self.export(module, name)

    def class_member(self, cls: AppClass, name: str) -> Value:
        """What the body of `cls` leaves in `name`."""
        value = self._merge(
            _in_force(cls.node.body.bindings.get(name, []), END, False), cls.place.module, cls
        )
        return Unknown(f"`{cls.node.name}.{name}` is not a plain attribute") if value is _UNBOUND else value

    def _in_class(self, name: str, cls: AppClass, place: Site) -> Value:
        if name not in cls.node.body.bindings and not (place.lazy and cls.place.cls):
            return _UNBOUND
        bindings = [b for b in cls.node.body.bindings.get(name, ()) if b.when != "type_checking"]
        if place.lazy:
            # Which of a class's own names pydantic sees depends on when it evaluates the annotation.
            outer = cls.place.cls
            if not bindings and outer and name in outer.node.body.bindings:
                return Unknown(f"a postponed annotation refers to `{outer.node.name}.{name}`")
            if any(
                type(binding.definition) not in (nodes.Class, nodes.TypeStatement) for binding in bindings
            ):
                return Unknown(f"`{name}` is both a type and a member of `{cls.node.name}`")
        live = _in_force(bindings, place.order, place.lazy)
        if live and all(binding.when == "maybe" for binding in live):
            return Unknown(f"`{cls.node.name}.{name}` is defined conditionally")
        return self._merge(live, place.module, cls)

    def _in_module(self, name: str, module: nodes.Module, order: int = END, lazy: bool = False) -> Value:
        if name in module.unstable:
            return Unknown(f"`{name}` is rebound in {module.file}")
        live = _in_force(self._bindings(name, module), order, lazy)
        if not live:
            return _UNBOUND
        if name in known.BUILTINS and not any(b.when == "always" and b.order < order for b in live):
            return Unknown(f"{module.file} may shadow the built-in `{name}`")
        value = self._merge(live, module, None)
        if (name in module.mutated and is_changed(value, module.mutated[name])) or (
            module.dynamic and isinstance(value, int | float | str | list | tuple | dict | set)
        ):
            return Unknown(f"`{name}` is modified in {module.file}")
        if changer := self._evaluator.changes.changer(module, name, value):
            return Unknown(f"`{name}` may be modified in {changer}")
        return value

    def _merge(self, live: list[nodes.Binding], module: nodes.Module, cls: AppClass | None) -> Value:
        if len(live) == 1 and type(live[0].definition) is not nodes.Deleted:
            return self._value(live[0], module, cls)
        values = [self._value(b, module, cls) for b in live if type(b.definition) is not nodes.Deleted]
        if len(values) > 1 and len({identity(value, self._evaluator.budget) for value in values}) > 1:
            return Unknown(f"`{live[0].name}` has more than one definition in {module.file}")
        return values[0] if values else _UNBOUND

    def _value(self, binding: nodes.Binding, module: nodes.Module, cls: AppClass | None) -> Value:
        key = (module.file, binding.order, binding.name)
        if key not in self._values:
            self._values[key] = Unknown(f"`{binding.name}` is defined in terms of itself")
            if isinstance(binding.definition, nodes.Imported):
                self._values[key] = self._imported(binding.definition, module)
            elif isinstance(binding.definition, nodes.Opaque):
                self._values[key] = Unknown(f"`{binding.name}` is computed or star-imported in {module.file}")
            else:
                outer = cls.place if cls else Site(module)
                anchor = (*outer.anchor, binding.name)
                place = Site(outer.module, binding.order, anchor, cls, outer.lazy, outer.type_parameters)
                self._values[key] = self._evaluator.define(binding.definition, place)
        return self._values[key]

    def _imported(self, imported: nodes.Imported, module: nodes.Module) -> Value:
        dotted = imported.module.partition(".")[0] if imported.binds_root else imported.module
        source = self._modules.find(module.file, imported.level, dotted)
        if imported.name is None:
            return source
        if isinstance(source, AppModule) and source.file == module.file:  # `from . import x` in `__init__.py`
            return self._modules.submodule(source, imported.name) or Unknown(f"{module.file} imports itself")
        return self._evaluator.attribute(source, imported.name)

    def _bindings(self, name: str, module: nodes.Module, guess: bool = True) -> list[nodes.Binding]:
        """Those of `name` in order, with one for each star import that binds it or, if `guess`, might."""
        bindings = module.scope.bindings.get(name, [])
        for star in module.scope.bindings.get("*", ()):
            assert isinstance(star.definition, nodes.Imported)
            exported = self._star_exports(self._modules.find(module.file, *star.definition[:2]), name)
            if exported:
                found = nodes.Binding(name, star.order, star.definition._replace(name=name), star.when)
            elif exported is None and guess and star.when != "type_checking":
                found = nodes.Binding(name, star.order, nodes.Opaque(), "maybe")
            else:
                continue
            bindings = sorted([*bindings, found], key=lambda binding: binding.order)
        return bindings

    def _star_exports(self, source: Value, name: str) -> bool | None:
        self._evaluator.budget.spend()
        if isinstance(source, External):
            return known.star_exports(source.name, name)
        if not isinstance(source, AppModule):
            return None
        if source.file is None:
            return False
        key = (source.file, name)
        if key not in self._stars:
            self._stars[key] = False  # a cycle of star imports adds nothing
            module = self._modules.source(source.file).module
            self._stars[key] = self._exports(module, name) if module else None
        return self._stars[key]

    def _exports(self, module: nodes.Module, name: str) -> bool | None:
        listed = None if name == "__all__" else self.listed(module)
        if isinstance(listed, list | tuple) and all(isinstance(item, str) for item in listed):
            return name in listed
        if listed is None and name.startswith("_"):
            return False
        if self.binds(module, name):
            return True if listed is None else None
        possible = module.dynamic or self._is_submodule(module, name)
        return None if possible or _in_force(self._bindings(name, module), END, False) else False

    def _is_submodule(self, module: nodes.Module, name: str) -> bool:
        """Importing a package's module also binds its name in the package."""
        folder, _, file = module.file.rpartition("/")
        return file == "__init__.py" and bool(self._modules.submodule(AppModule(folder, module.file), name))

    def _late(self, binding: nodes.Binding, module: nodes.Module) -> Value:
        imported = binding.definition
        if not isinstance(imported, nodes.Imported):
            reason = f"{module.file} defines `{binding.name}` only under `TYPE_CHECKING`"
            return Missing(reason, binding.name, ())
        value = self._value(binding, module, None)
        if imported.binds_root:
            root = imported.module.partition(".")[0]
            self._note_late(module, root, imported._replace(module=root), value)
            for other in module.scope.bindings[root]:  # `import a.b` also has to load `a.b`
                if isinstance(other.definition, nodes.Imported) and other.definition.binds_root:
                    self._note_late(module, other.definition.module, other.definition, None)
        else:
            self._note_late(module, binding.name, imported, value)
        return value

    def _note_late(self, module: nodes.Module, name: str, imported: nodes.Imported, value: Value) -> None:
        source = self._modules.find(module.file, imported.level, imported.module)
        attribute = imported.name
        if isinstance(value, AppModule):
            source, attribute = value, None
        if isinstance(source, AppModule):
            origin = source.file or f"{source.path}/__init__.py"
        elif source == External(known.ROUTE_STUB):
            folder = module.file.split("/")[: -imported.level] if imported.level else [SOURCE_ROOT]
            origin = "/".join([*folder, *imported.module.split(".")]) + ".py"
        elif isinstance(source, External):
            origin = source.name
        else:
            return
        self.late_imports.add(ir.LateImport(module.file, name, origin, attribute))


def _in_force(bindings: list[nodes.Binding], order: int, lazy: bool) -> list[nodes.Binding]:
    """The bindings that can be the current one at `order` or, if `lazy`, at any time after."""
    live: list[nodes.Binding] = []
    for binding in bindings:
        if binding.when == "always" and binding.order < order:
            live = [binding]
        elif binding.when != "type_checking" and (lazy or binding.order < order):
            live.append(binding)
    return live
