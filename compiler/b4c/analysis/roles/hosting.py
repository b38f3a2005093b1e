"""`src/lifespan.py` and `src/api.py`."""

from b4c import ir
from b4c.analysis.evaluator import Evaluator
from b4c.analysis.syntax import nodes
from b4c.analysis.values import AppFunction, Missing, described
from b4run.contract.codes import Code

from .common import Outcome, accepts, plain_function, refuse, refuse_missing


def analyze_lifespan(evaluator: Evaluator, module: nodes.Module) -> Outcome:
    example = "async def lifespan()"
    value = evaluator.names.export(module, "lifespan")
    if isinstance(value, Missing):
        return refuse_missing(Code.HOSTING, module, value, "lifespan", nodes.Function, example)
    function = plain_function(value)
    if isinstance(value, AppFunction) and len(value.node.decorators) < 2 and _needs_arguments(value):
        problem = "cannot take parameters"
    elif function and function.node.name in function.place.module.generators:
        problem = "is a generator, but not a context manager"
    elif (what := described(value)) not in (None, "a function", "a class"):
        problem = f"is {what}"
    else:
        return Outcome(None)
    hint = f"Write `{example}` with one `yield`, under `@contextlib.asynccontextmanager`."
    return refuse(Code.HOSTING, module, f"`lifespan` {problem}", hint, ("lifespan",))


def _needs_arguments(function: AppFunction) -> bool:
    return not accepts(function.node.parameters, 0)


def analyze_api(evaluator: Evaluator, module: nodes.Module) -> Outcome:
    """With no `app`, it may be an ordinary module. Only the whole app's imports can tell."""
    if not evaluator.names.binds(module, "app"):
        return Outcome(None)
    value = evaluator.names.export(module, "app")
    function = plain_function(value)
    if function and not accepts(function.node.parameters, 3):
        problem = "is a function that does not take `(scope, receive, send)`"
    elif (what := described(value)) not in (None, "a function"):
        problem = f"is {what}"
    else:
        return Outcome(ir.Feature("api", module.file))
    hint = "It must be an ASGI app, such as `app = FastAPI()`."
    return refuse(Code.HOSTING, module, f"`app` {problem}", hint, ("app",))
