"""`b4_config.py`."""

from b4c import ir
from b4c.analysis import known
from b4c.analysis.evaluator import Evaluator
from b4c.analysis.options import check_options, fold_options
from b4c.analysis.syntax import nodes
from b4c.analysis.values import Called, Missing
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code
from b4run.contract.rules import check_config
from b4run.contract.shapes import UNKNOWN

from .agent import provider_of_model
from .common import Outcome, refuse, refuse_missing
from .places import OPTIONS, read_places


def analyze_config(evaluator: Evaluator, module: nodes.Module) -> Outcome:
    call = evaluator.names.export(module, "config")
    if isinstance(call, Missing):
        return refuse_missing(Code.CONFIG, module, call, "config", nodes.Call, "config = Config()")
    if not (isinstance(call, Called) and known.from_b4run(call.function, "Config")):
        hint = "The compiler reads it without running it. Write `config = Config(...)`, once."
        return refuse(Code.CONFIG, module, "`config` is not a plain call to `Config`", hint, ("config",))

    options = fold_options(call, evaluator.budget)
    diagnostics = check_options(call, options, check_config, Code.CONFIG)
    # An unknown `**spread` may hold whatever is not spelled out.
    absent = UNKNOWN if call.open else None
    env, build = options.get("env", absent), options.get("build", absent)
    targets = build.get("targets") if isinstance(build, dict) else build
    needed = {("env",): env, ("build", "targets"): targets} | {(name,): options.get(name) for name in OPTIONS}
    for path, value in needed.items():
        if value is UNKNOWN or (isinstance(value, list | tuple) and UNKNOWN in value):
            message = f"`{'.'.join(path)}` cannot be known without running the app"
            hint = "The compiler needs it. Write it out in the call, as a literal or a constant."
            diagnostics.append(
                Diagnostic(Code.CONFIG, message, call.place.module.file, hint, (*call.place.anchor, *path))
            )
    # Also after an error, so that the same run can check the targets.
    listed = (
        tuple(one for one in targets if isinstance(one, str)) if isinstance(targets, list | tuple) else None
    )
    given = tuple(name for name, value in options.items() if value not in (None, False, {}))
    summarization, provider = call.keywords.get("summarization"), None
    if isinstance(summarization, dict) and "model" in summarization:
        file, anchor = call.place.module.file, (*call.place.anchor, "summarization", "model")
        provider = provider_of_model(evaluator, summarization["model"], file, anchor, diagnostics)
    places, faults = read_places(options)
    diagnostics += (
        Diagnostic(Code.CONFIG, message, call.place.module.file, hint, (*call.place.anchor, *path))
        for path, message, hint in faults
    )
    config = ir.Config(module.file, listed, env if isinstance(env, str) else None, given, provider, places)
    return Outcome(config, diagnostics)
