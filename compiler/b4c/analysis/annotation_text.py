"""Copies an annotation for a stub: as the author wrote it, but with each name traced to its home.

Schemas need a type's meaning. A type checker works that out itself, so an alias stays an alias here.
"""

from b4c import ir

from . import known
from .evaluator import Evaluator
from .syntax import nodes
from .syntax.expressions import parse_annotation
from .values import AppModule, External, Site, external_name, origin_of

_MAX_HOPS = 20
_CONSTRAINED = {f"pydantic.con{name}": name for name in ("bytes", "float", "int", "list", "set", "str")}


class _Unspellable(Exception):
    pass


def annotation_text(evaluator: Evaluator, annotation: nodes.Expr | None, place: Site) -> ir.Annotation:
    return _Copier(evaluator, place._replace(lazy=True)).type(annotation)


class _Copier:
    def __init__(self, evaluator: Evaluator, place: Site) -> None:
        self._evaluator, self._place = evaluator, place

    def type(self, node: nodes.Expr | None) -> ir.Annotation:
        """Whatever cannot be spelled is `Any`, which is never a false error."""
        self._evaluator.budget.spend()
        try:
            return self._type(node)
        except _Unspellable:
            return ir.ANY

    def _type(self, node: nodes.Expr | None) -> ir.Annotation:
        if isinstance(node, nodes.Constant):
            if isinstance(node.value, str):
                return self.type(parse_annotation(node.value))
            if node.value is None or node.value is ...:
                return ("None" if node.value is None else "...",)
        elif isinstance(node, nodes.Operation) and node.operator == "BitOr":
            return _joined(" | ", [self.type(one) for one in node.operands])
        elif isinstance(node, nodes.Display) and (node.kind == "list" or not node.items):
            brackets = "[]" if node.kind == "list" else "()"
            return (brackets[0], *_joined(", ", [self.type(one) for one in node.items]), brackets[1])
        elif isinstance(node, nodes.Subscript):
            return self._subscript(node)
        elif isinstance(node, nodes.FunctionCall) and (
            plain := _CONSTRAINED.get(self._meaning(node.function))
        ):
            return (
                ir.TypeName("builtins", plain),
                *(("[", *ir.ANY, "]") if plain in ("list", "set") else ()),
            )
        elif isinstance(node, nodes.Identifier | nodes.Attribute):
            value = self._evaluator.evaluate(node, self._place)
            # `ctx.tools` hands back a ToolResult's `result`, of which the annotation says nothing.
            return ir.ANY if known.from_b4run(origin_of(value), "ToolResult") else self._dotted(node)
        raise _Unspellable

    def _subscript(self, node: nodes.Subscript) -> ir.Annotation:
        is_tuple = isinstance(node.item, nodes.Display) and node.item.kind == "tuple" and node.item.items
        items = node.item.items if isinstance(node.item, nodes.Display) and is_tuple else (node.item,)
        meaning = self._meaning(node.base)
        if meaning == "typing.Annotated":
            return self.type(items[0])
        inside = [self._literal(one) if meaning == "typing.Literal" else self.type(one) for one in items]
        return (*self._dotted(node.base), "[", *_joined(", ", inside), "]")

    def _literal(self, node: nodes.Expr) -> ir.Annotation:
        if isinstance(node, nodes.Subscript):
            return self._subscript(node)
        value = self._evaluator.evaluate(node, self._place)
        if value is None or type(value) in (bool, int, str, bytes):
            return (ascii(value),)
        if isinstance(value, float) or isinstance(node, nodes.Starred):
            raise _Unspellable
        return self._dotted(node)

    def _meaning(self, node: nodes.Expr) -> str:
        return external_name(self._evaluator.evaluate(node, self._place))

    def _dotted(self, node: nodes.Expr) -> ir.Annotation:
        path: list[str] = []
        while isinstance(node, nodes.Attribute):
            path.insert(0, node.name)
            node = node.base
        if not isinstance(node, nodes.Identifier) or node.id in self._place.type_parameters:
            raise _Unspellable
        if found := self._trace(self._place.module, [node.id, *path], _MAX_HOPS):
            return found
        if node.id in known.BUILTINS and not path:
            return (ir.TypeName("builtins", node.id),)
        raise _Unspellable

    def _trace(self, module: nodes.Module, path: list[str], hops: int) -> ir.Annotation | None:
        """None if the module does not have the first name."""
        self._evaluator.budget.spend()
        if not hops:
            return None
        if bindings := module.scope.bindings.get(path[0]):
            # In `try: import ... except: ...`, checkers go by the first.
            imported = bindings[0 if bindings[-1].when == "maybe" else -1].definition
            if not isinstance(imported, nodes.Imported):
                return _named(module.file, path)
            if imported.binds_root:  # `import a.b`, used as `a.b.C`
                loaded = [b.definition.module for b in bindings if isinstance(b.definition, nodes.Imported)]
                dotted = max(
                    (each for each in loaded if ".".join(path).startswith(f"{each}.")), default=path[0]
                )
                return self._enter(module, 0, dotted, path[dotted.count(".") + 1 :], hops)
            inside = [imported.name, *path[1:]] if imported.name else path[1:]
            return self._enter(module, imported.level, imported.module, inside, hops)
        for star in reversed(module.scope.bindings.get("*", ())):
            assert isinstance(star.definition, nodes.Imported)
            level, dotted = star.definition[:2]
            source = self._evaluator.modules.find(module.file, level, dotted)
            may_have = not isinstance(source, External) or known.star_exports(source.name, path[0])
            if may_have and (found := self._enter(module, level, dotted, path, hops)):
                return found
        return None

    def _enter(
        self, importer: nodes.Module, level: int, dotted: str, path: list[str], hops: int
    ) -> ir.Annotation | None:
        modules = self._evaluator.modules
        source = modules.find(importer.file, level, dotted)
        if isinstance(source, External) and path and source.name != known.ROUTE_STUB:
            return _named(dotted, path)
        while isinstance(source, AppModule) and path:
            module = modules.source(source.file).module if source.file else None
            if module and module is not importer and (found := self._trace(module, path, hops - 1)):
                return found
            inner = modules.submodule(source, path[0])
            if inner is None:
                break
            source, path = inner, path[1:]
        return None


def _named(module: str, path: list[str]) -> ir.Annotation:
    return (ir.TypeName(module, path[0]), *(f".{name}" for name in path[1:]))


def _joined(separator: str, annotations: list[ir.Annotation]) -> ir.Annotation:
    return tuple(piece for annotation in annotations for piece in (separator, *annotation))[1:]
