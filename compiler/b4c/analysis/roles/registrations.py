"""An agent's `subagents` option: which `Agent(...)` call each key stands for."""

from b4c import ir
from b4c.analysis import known
from b4c.analysis.evaluator import Evaluator
from b4c.analysis.values import AppClass, AppFunction, AppModule, Called, Missing, Value, described
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code
from b4run.contract.shapes import UNKNOWN


def is_agent(value: Value) -> bool:
    return isinstance(value, Called) and known.from_b4run(value.function, "Agent")


def agent_call(evaluator: Evaluator, call: Called) -> ir.AgentCall:
    module, order, anchor, *_ = call.place
    is_whole = len(anchor) == 1 and evaluator.names.export(module, anchor[0]) is call
    return ir.AgentCall(module.file, anchor, order, is_whole)


def read_registrations(
    evaluator: Evaluator, parent: Called, folded: object, diagnostics: list[Diagnostic]
) -> tuple[ir.Registration, ...]:
    if folded is UNKNOWN:
        return (ir.Registration(None, None),)
    given = parent.keywords.get("subagents")
    found = []
    for name, value in given.items() if isinstance(given, dict) else ():
        if not isinstance(name, str):
            continue
        call = agent_call(evaluator, value) if isinstance(value, Called) and is_agent(value) else None
        found.append(ir.Registration(name, call))
        if why := _why_no_agent(value):
            message = f"the subagent {name!r} is no route's agent: {why}"
            hint = "Register the `agent` that another route's `index.py` exports."
            anchor = (*parent.place.anchor, "subagents", name)
            diagnostics.append(Diagnostic(Code.SUBAGENTS, message, parent.place.module.file, hint, anchor))
    return tuple(found)


def _why_no_agent(value: Value) -> str | None:
    """For what folding hides from the shared rules, which refuse the plain values."""
    if isinstance(value, Missing):
        return value.reason
    what = described(value) if isinstance(value, AppClass | AppFunction | AppModule) else None
    return f"it is {what}" if what else None
