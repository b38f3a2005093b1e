"""Follows a touch through imports, aliases and calls, to each name that the object has in the app."""

from collections.abc import Iterator
from typing import NamedTuple

from .bodies.body import Bodies
from .change_table import ANY_FILE
from .modules import Modules
from .returned import behind_attribute, behind_result
from .syntax import nodes
from .syntax.nodes import CALL, Touch, has_call, is_call
from .values import AppModule

_MOST_ORIGINS = 2_000
_MOST_ADDED_STEPS = 5  # aliases can form a cycle that lengthens a dotted name
_IMPORTERS = (("importlib", "import_module"), ("sys", "modules"), ("sys", "modules", "get"))
_SHARED_BY_MODELS = ("model_config", "model_fields")
_ANY_MODULE = AppModule(ANY_FILE, None)


class _Lead(NamedTuple):
    owner: AppModule
    touch: Touch  # its path starts with a name in `owner`
    is_past_call: bool = False

    def to(self, *path: str) -> "_Lead":
        return self._replace(touch=self.touch._replace(path=path))

    def past_call(self, found: Iterator[tuple[str, Touch]]) -> Iterator["_Lead"]:
        return (_Lead(self.owner, touch, True).to(name, *touch.path) for name, touch in found)


class Origins:
    def __init__(self, modules: Modules) -> None:
        self._modules = modules
        self._bodies = Bodies(modules)

    def source(self, module: nodes.Module, bound: nodes.Imported) -> AppModule | None:
        source = self._modules.find(module.file, bound.level, _module_name(bound))
        return source if isinstance(source, AppModule) else None

    def of(self, start: nodes.Module, root: str, touch: Touch) -> Iterator[tuple[str, Touch]]:
        """Each file that a touch leads through, with its path there. What `start` sees itself is left out."""
        home = AppModule(start.file.removesuffix(".py"), start.file)
        pending = [_Lead(home, touch).to(root, *touch.path)]
        if root == "__import__":  # it gives a module or its top package, so any step may be the name
            anywhere = _Lead(_ANY_MODULE, touch, True)
            pending += (anywhere.to(*touch.path[at:]) for at in range(1, len(touch.path)))
        seen: set[_Lead] = set()
        while pending and len(seen) < _MOST_ORIGINS:
            lead = pending.pop()
            owner, steps = lead.owner, lead.touch.path
            if not steps or lead in seen or len(steps) > 1 + len(touch.path) + _MOST_ADDED_STEPS:
                continue
            seen.add(lead)
            name, rest = steps[0], steps[1:]
            if owner == _ANY_MODULE:
                if name != "__dict__" and not has_call(steps):
                    yield ANY_FILE, lead.touch
                continue
            if submodule := self._modules.submodule(owner, name):
                pending.append(lead._replace(owner=submodule).to(*rest))
            module = self._modules.source(owner.file).module if owner.file else None
            if module is None:
                continue
            bindings = module.scope.bindings
            is_news = lead.is_past_call or module.file != start.file
            if is_news and (not submodule or name in bindings) and not has_call(steps):
                yield module.file, lead.touch
            if lead.touch.how == "assigned" and not rest:  # the name is bound anew, and the object stays
                continue
            definitions = [each.definition for each in (*bindings.get(name, ()), *bindings.get("*", ()))]
            if len(seen) == 1 or lead.is_past_call:
                definitions += sorted(module.inner_imports.get(name, ()), key=repr)
            for bound in definitions:
                pending += self._through(module, bound, lead)

    def _through(self, module: nodes.Module, bound: nodes.Definition, lead: _Lead) -> Iterator[_Lead]:
        name, rest = lead.touch.path[0], lead.touch.path[1:]
        if isinstance(bound, nodes.Imported):
            first = () if bound.name is None else (name if bound.name == "*" else bound.name,)
            if source := self.source(module, bound):
                yield lead._replace(owner=source).to(*first, *rest)
            elif not bound.level:
                yield from self._imported_by_name(module, lead.to(_module_name(bound), *first, *rest))
        elif isinstance(bound, nodes.Function | nodes.Lambda):
            if rest and is_call(rest[0]):
                yield from self._result(module, (name,), lead.to(*rest[1:]))
        elif isinstance(bound, nodes.Class):
            yield from self._member(module, bound, lead.to(*rest))
        elif dotted := _steps(bound):
            yield lead.to(*dotted, *rest)

    def _imported_by_name(self, module: nodes.Module, lead: _Lead) -> Iterator[_Lead]:
        steps = lead.touch.path
        for importer in _IMPORTERS:
            rest = steps[len(importer) :]
            if steps[: len(importer)] == importer and rest and is_call(rest[0]):
                named = rest[0][1:-1]
                if named == "__name__":
                    found: object = lead.owner
                elif named:
                    dotted = named.lstrip(".")
                    found = self._modules.find(module.file, len(named) - len(dotted), dotted)
                else:
                    found = _ANY_MODULE
                if isinstance(found, AppModule):
                    yield _Lead(found, lead.touch, True).to(*rest[1:])

    def _result(self, module: nodes.Module, function: tuple[str, ...], lead: _Lead) -> Iterator[_Lead]:
        body = self._bodies.open(module.file)
        if body.text:
            yield from lead.past_call(behind_result(body, function, lead.touch))
        else:  # too large to read, so it may return any of the module's constants
            yield _Lead(lead.owner, Touch(("__dict__",), how="assigned"), True)

    def _member(self, module: nodes.Module, cls: nodes.Class, lead: _Lead) -> Iterator[_Lead]:
        """The lead's path starts behind the class's name."""
        steps = lead.touch.path
        if not has_call(steps) and not lead.is_past_call:
            return
        is_instance = bool(steps) and is_call(steps[0])
        own = steps[is_instance:]
        if not own or (len(own) == 1 and lead.touch.how == "assigned"):
            return
        name, rest = own[0], own[1:]
        lead = lead._replace(is_past_call=True)
        bindings = cls.body.bindings.get(name, ())
        if is_instance and "__init__" in cls.body.bindings:
            body = self._bodies.open(module.file)
            yield from lead.past_call(behind_attribute(body, cls.name, name, lead.to(*rest).touch))
        if name in _SHARED_BY_MODELS:
            yield lead.to(cls.name, *own)
        elif not bindings:
            yield from (lead.to(*base, *steps) for base in map(_steps, cls.bases) if base)
        for bound in (each.definition for each in bindings):
            if not isinstance(bound, nodes.Function):
                yield lead.to(cls.name, *own)
                if dotted := _steps(bound):
                    yield lead.to(*dotted, *rest)
            elif rest and is_call(rest[0]):
                yield from self._result(module, (cls.name, name), lead.to(*rest[1:]))
            elif any(step.endswith("property") for each in bound.decorators for step in _steps(each)):
                yield from self._result(module, (cls.name, name), lead.to(*rest))


def _module_name(bound: nodes.Imported) -> str:
    return bound.module.partition(".")[0] if bound.binds_root else bound.module


def _steps(node: nodes.Definition) -> tuple[str, ...]:
    """Empty for anything but a name with attributes and calls."""
    steps = []
    while isinstance(node, nodes.Attribute | nodes.FunctionCall):
        if isinstance(node, nodes.Attribute):
            steps.append(node.name)
            node = node.base
        else:
            steps.append(CALL)
            node = node.function
    return (node.id, *reversed(steps)) if isinstance(node, nodes.Identifier) else ()
