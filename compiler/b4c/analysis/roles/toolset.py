"""`toolsets/<name>.py`. The names of its tools are known only at start-up."""

from b4c import ir
from b4c.analysis import known
from b4c.analysis.evaluator import Evaluator
from b4c.analysis.options import check_options, fold_options
from b4c.analysis.syntax import nodes
from b4c.analysis.values import Called, Missing, described
from b4c.names import stem
from b4run.contract.codes import Code
from b4run.contract.exports import check_mcp_server
from b4run.contract.shapes import UNKNOWN

from .common import Outcome, accepts, plain_function, refuse, refuse_missing


def analyze_toolset(evaluator: Evaluator, module: nodes.Module) -> Outcome:
    value = evaluator.names.export(module, "toolset")
    if isinstance(value, Missing):
        return refuse_missing(Code.TOOLSET, module, value, "toolset", nodes.Call, "toolset = [...]")
    toolset = ir.Toolset(stem(module.file), module.file)
    if isinstance(value, Called) and known.from_b4run(value.function, "McpServer"):
        options = fold_options(value, evaluator.budget)
        by_command = options.get("command") is not None and options.get("url") is None
        if value.open:
            options = dict.fromkeys(("command", "url"), UNKNOWN) | options
        found = check_options(value, options, check_mcp_server, Code.TOOLSET)
        return Outcome(toolset._replace(mcp="command" if by_command else "url"), found)
    function = plain_function(value)
    if function and not accepts(function.node.parameters, 0):
        problem = "cannot take parameters"
    elif (what := described(value)) not in (None, "a function", "a list", "a tuple"):
        problem = f"is {what}"
    else:
        return Outcome(toolset)
    hint = "It must be a list of LangChain tools, an async function that returns one, or an `McpServer`."
    return refuse(Code.TOOLSET, module, f"`toolset` {problem}", hint, ("toolset",))
