"""A route's `schedule.py`."""

import json

from b4c import ir
from b4c.analysis import known
from b4c.analysis.evaluator import Evaluator
from b4c.analysis.options import check_options, fold_options, is_computed
from b4c.analysis.syntax import nodes
from b4c.analysis.values import Called, Missing, described
from b4run.contract.codes import Code
from b4run.contract.schedules import EXAMPLE, check_schedule
from b4run.contract.shapes import UNKNOWN

from . import RoleResult, refuse, refuse_missing


def analyze_schedule(evaluator: Evaluator, module: nodes.Module) -> RoleResult:
    call = evaluator.names.export(module, "schedule")
    if isinstance(call, Missing):
        return refuse_missing(Code.SCHEDULE, module, call, "schedule", nodes.FunctionCall, EXAMPLE)
    if what := described(call):
        return refuse(Code.SCHEDULE, module, f"`schedule` is {what}", f"Write `{EXAMPLE}`.", ("schedule",))
    if not (isinstance(call, Called) and known.from_b4run(call.function, "Schedule")):
        return RoleResult(ir.Schedule(module.file))  # start-up checks it

    absent: dict[str, object] = {"input": {}, "timezone": "UTC"}
    if call.open:
        absent = dict.fromkeys(("cron", "input", "timezone"), UNKNOWN)
    options = absent | fold_options(call, evaluator.budget)
    if diagnostics := check_options(call, options, check_schedule, Code.SCHEDULE):
        return RoleResult(ir.Schedule(module.file), diagnostics)
    cron, zone = (each if isinstance(each, str) else None for each in (options["cron"], options["timezone"]))
    return RoleResult(ir.Schedule(module.file, cron, zone, *_input(options["input"])))


def _input(value: object) -> tuple[str | None, tuple[str, ...]]:
    if value is UNKNOWN:
        return None, ()
    computed = (key for key, each in value.items() if is_computed(each)) if isinstance(value, dict) else ()
    return json.dumps(value, default=lambda unknown: None), tuple(computed)
