"""The files around the routes: `src/middleware.py`, `thread_access.py`, `lifespan.py` and `api.py`.

The first two are gates, and a gate that could not work stops the build.
"""

from b4c import ir
from b4c.analysis import known
from b4c.analysis.evaluator import Evaluator
from b4c.analysis.options import check_options, fold_options
from b4c.analysis.syntax import nodes
from b4c.analysis.values import AppFunction, Called, Missing, described
from b4run.contract.codes import Code
from b4run.contract.rules import check_thread_access
from b4run.contract.shapes import UNKNOWN

from . import RoleResult, accepts, is_generator, plain_function, refuse, refuse_missing


def analyze_middleware(evaluator: Evaluator, module: nodes.Module) -> RoleResult:
    example = "def middleware(req)"
    value = evaluator.names.export(module, "middleware")
    if isinstance(value, Missing):
        return refuse_missing(Code.MIDDLEWARE_LOAD, module, value, "middleware", nodes.Function, example)
    function = plain_function(value)
    if function and (is_generator(function) or not accepts(function.node.parameters, 1)):
        problem = "must take the request, and return one decision"
    elif (what := described(value)) not in (None, "a function"):
        problem = f"is {what}"
    else:
        return RoleResult(None)
    hint = f"Write `{example}`, and return `allow()` or `reject(status)`."
    return refuse(Code.MIDDLEWARE_LOAD, module, f"`middleware` {problem}", hint, ("middleware",))


def analyze_thread_access(evaluator: Evaluator, module: nodes.Module) -> RoleResult:
    name, code, example = (
        "thread_access",
        Code.THREAD_POLICY_LOAD,
        "thread_access = ThreadAccess(fallback=...)",
    )
    value = evaluator.names.export(module, name)
    if isinstance(value, Missing):
        return refuse_missing(code, module, value, name, nodes.FunctionCall, example)
    if isinstance(value, Called) and known.from_b4run(value.function, "ThreadAccess"):
        options = ({"fallback": UNKNOWN} if value.open else {}) | fold_options(value, evaluator.budget)
        return RoleResult(None, check_options(value, options, check_thread_access, code))
    if what := described(value):
        return refuse(code, module, f"`{name}` is {what}", f"Write `{example}`.", (name,))
    return RoleResult(None)


def analyze_lifespan(evaluator: Evaluator, module: nodes.Module) -> RoleResult:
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
        return RoleResult(None)
    hint = f"Write `{example}` with one `yield`, under `@contextlib.asynccontextmanager`."
    return refuse(Code.HOSTING, module, f"`lifespan` {problem}", hint, ("lifespan",))


def _needs_arguments(function: AppFunction) -> bool:
    return not accepts(function.node.parameters, 0)


def analyze_api(evaluator: Evaluator, module: nodes.Module) -> RoleResult:
    """With no `app`, it may be an ordinary module. Only the whole app's imports can tell."""
    if not evaluator.names.binds(module, "app"):
        return RoleResult(None)
    value = evaluator.names.export(module, "app")
    function = plain_function(value)
    if function and not accepts(function.node.parameters, 3):
        problem = "is a function that does not take `(scope, receive, send)`"
    elif (what := described(value)) not in (None, "a function"):
        problem = f"is {what}"
    else:
        return RoleResult(ir.Feature("api", module.file))
    hint = "It must be an ASGI app, such as `app = FastAPI()`."
    return refuse(Code.HOSTING, module, f"`app` {problem}", hint, ("app",))
