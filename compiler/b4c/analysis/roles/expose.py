"""`expose` in a route's `index.py`: the protocols over which the route is offered."""

from b4c import ir
from b4c.analysis.evaluator import Evaluator
from b4c.analysis.options import fold
from b4c.analysis.syntax import nodes
from b4c.analysis.values import AppClass, AppFunction, External, described
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code
from b4run.contract.shapes import UNKNOWN

_HINT = 'Write it out as `expose = ["mcp"]`, `["a2a"]` or `["mcp", "a2a"]`.'


def read_expose(evaluator: Evaluator, module: nodes.Module) -> tuple[tuple[str, ...], list[Diagnostic]]:
    """A value that names no protocol may be the app's own, so it is never an error."""
    if not evaluator.names.binds(module, "expose"):
        return (), []
    value = evaluator.names.export(module, "expose")
    is_code = isinstance(value, AppClass | AppFunction | External)
    if is_code or described(value) in ("a function", "a module"):
        return (), []
    folded = fold(value, evaluator.budget)
    items = list(folded) if isinstance(folded, list | tuple | dict) else [folded]
    wrong = [each for each in items if each not in ir.PROTOCOLS]
    is_list = isinstance(folded, list | tuple)
    if is_list and not wrong:
        return tuple(each for each in ir.PROTOCOLS if each in items), []
    if not any(map(_resembles_protocol, items)):
        why = "cannot be read without running the app" if UNKNOWN in items else "names no protocol"
        message = f"`expose` {why}, so the route is not exposed"
        hint = f"{_HINT} If the variable is your own, rename it."
        return (), [Diagnostic(Code.NO_EFFECT, message, module.file, hint, ("expose",))]
    if not is_list:
        message = f"`expose` must be a list, not {described(value) or 'a string'}"
    elif wrong[0] is UNKNOWN:
        message = "a part of `expose` cannot be read without running the app"
    else:
        message = f"`expose` cannot hold {wrong[0]!r:.80}"
    return (), [Diagnostic(Code.EXPOSE, message, module.file, _HINT, ("expose",))]


def _resembles_protocol(value: object) -> bool:
    """Also in capitals, or with its letters out of order."""
    return isinstance(value, str) and sorted(value.strip().lower()) in map(sorted, ir.PROTOCOLS)
