"""The keys of a graph's state, which are those of all the schemas that the graph names."""

import ast
from collections.abc import Sequence

from b4c.analysis.bodies.body import Definition

from .values import Expression

# For each key, whether it certainly has no reducer.
Keys = dict[str, bool]

_EMPTY_BASES = ("TypedDict", "BaseModel", "Generic", "object")
_KEYLESS = ("dict", "Dict", "Any", "Mapping", "list", "object")
_WRAPPERS = ("Required", "NotRequired", "ReadOnly")
_PLAIN = (
    *("str", "int", "float", "bool", "bytes", "list", "dict", "set", "tuple", "List", "Dict", "Set", "Tuple"),
    *("Any", "Literal", "Optional", "Union", "|", "Sequence", "Mapping"),
)
_MAX_CLASSES = 200


def state_keys(schemas: Sequence[Expression | None]) -> Keys | None:
    """The first schema is the state's own. None if any of them cannot be read."""
    keys: Keys = {}
    for index, schema in enumerate(schemas):
        if schema and index and schema.annotation()[0] in _KEYLESS:
            continue
        found = _keys(schema, []) if schema else None
        if not found and (found is None or index == 0):
            return None
        keys |= {name: is_plain and keys.get(name, True) for name, is_plain in found.items()}
    return keys


def _keys(schema: Expression, seen: list[ast.AST]) -> Keys | None:
    seen.append(schema.node)
    if len(seen) > _MAX_CLASSES:
        return None
    name = schema.annotation()[0]
    if name == "MessagesState":
        return {"messages": False}
    if name == "AgentState":  # LangChain's or LangGraph's
        return dict.fromkeys(("messages", "jump_to", "structured_response", "remaining_steps"), False)
    if name in _EMPTY_BASES:
        return {}
    match schema.unquoted().referent:
        case Definition(body, ast.Subscript(generic)):
            return _keys(Expression(body, generic), seen)
        case Definition(body, ast.Call(_, [_, ast.Dict(names, types)]) as call):
            texts = [body.text_of(each) if each else None for each in names]
            if Expression(body, call).callee == "TypedDict" and None not in texts:
                return {str(k): _is_plain(Expression(body, v)) for k, v in zip(texts, types, strict=True)}
        case Definition(body, ast.ClassDef(_, bases, _, statements, decorators)):
            wrappers = [Expression(body, each) for each in decorators]
            if not all(each.callee or each.library_name for each in wrappers):
                return None
            keys: Keys = {}
            for base in reversed(bases):
                if (inherited := _keys(Expression(body, base), seen)) is None:
                    return None
                keys |= {key: is_plain and keys.get(key, True) for key, is_plain in inherited.items()}
            for statement in statements:
                if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
                    keys[statement.target.id] = _is_plain(Expression(body, statement.annotation))
                elif isinstance(statement, ast.If | ast.Try):
                    return None
            return keys
    return None


def _is_plain(annotation: Expression, depth: int = 0) -> bool:
    """A type from elsewhere may be an alias of `Annotated[..., reducer]`."""
    name, arguments = annotation.annotation()
    if name in _WRAPPERS and arguments and depth < len(_WRAPPERS):
        return _is_plain(arguments[0], depth + 1)
    if name == "Annotated" and arguments[1:] and depth < len(_WRAPPERS):
        is_described = all(each.text is not None or each.callee == "Field" for each in arguments[1:])
        return is_described and _is_plain(arguments[0], depth + 1)
    found = annotation.unquoted().referent
    return name in _PLAIN or (isinstance(found, Definition) and isinstance(found.node, ast.ClassDef))
