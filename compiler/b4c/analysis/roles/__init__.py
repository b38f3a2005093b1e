"""Analyzes a file by the part that it plays in an app. This module holds what the roles share."""

from collections.abc import Iterable
from typing import NamedTuple

from b4c.analysis.report import Finding
from b4c.analysis.syntax import nodes
from b4c.analysis.values import AppFunction, Missing, Value
from b4c.diagnostics import Anchor, Diagnostic
from b4run.contract.codes import Code
from b4run.contract.hints import closest


class RoleResult(NamedTuple):
    value: Finding | None
    diagnostics: Iterable[Diagnostic] = ()


def refuse(code: Code, module: nodes.Module, message: str, hint: str, anchor: Anchor = ()) -> RoleResult:
    return RoleResult(None, [Diagnostic(code, message, module.file, hint, anchor)])


def own_names(module: nodes.Module, kinds: tuple[type, ...] = ()) -> list[str]:
    """The public names that the module does not merely import, or only those defined as one of `kinds`."""
    return [
        name
        for name, bindings in module.scope.bindings.items()
        if not name.startswith("_")
        and type(last := bindings[-1].definition) not in (nodes.Imported, nodes.Deleted)
        and (not kinds or type(last) in kinds)
    ]


def refuse_missing(
    code: Code, module: nodes.Module, missing: Missing, name: str, kind: type, example: str
) -> RoleResult:
    """For a module with no `name`. `kind` is the node that usually defines one."""
    if name in module.scope.bindings and missing.reason != f"{module.file} defines no `{name}`":
        near = closest(missing.name, set(missing.choices) - {missing.name})
        hint = f"Did you mean `{near}`?" if near else f"Define it, or write `{example}` here."
        return refuse(code, module, missing.reason, hint, (name,))
    candidates = [one for one in own_names(module, (kind,)) if one != name]
    near = closest(name, set(own_names(module)) - {name}) or (candidates[0] if len(candidates) == 1 else None)
    hint = f"Add `{example}`."
    if near:
        hint = f"It defines `{near}`. Did you mean to name that `{name}`?"
    elif candidates:
        hint = (
            f"It defines {', '.join(f'`{one}`' for one in candidates[:5])}. Rename one, or add `{example}`."
        )
    return refuse(code, module, f"the file defines no `{name}`", hint, (near,) if near else ())


def plain_function(value: Value) -> AppFunction | None:
    """The function, if no decorator can have changed its signature."""
    return value if isinstance(value, AppFunction) and not value.node.decorators else None


def is_generator(function: AppFunction) -> bool:
    return function.place.cls is None and function.node.name in function.place.module.generators


def accepts(parameters: tuple[nodes.Parameter, ...], count: int) -> bool:
    """Whether a call with `count` positional arguments, and no others, fits."""
    positional = [one for one in parameters if one.kind == "positional"]
    if any(one.kind == "keyword" and one.default is None for one in parameters):
        return False
    enough = count >= sum(one.default is None for one in positional)
    return enough and (count <= len(positional) or any(one.kind == "*" for one in parameters))
