"""Start-up: checks the app's real values, which the compiler could know only in part."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from ..api.agent import Agent
from ..api.config import Config
from ..api.config_rules import check_config
from ..api.exports import Schedule
from ..contract.codes import Code
from ..contract.rules import check_agent
from ..contract.shapes import Problem
from ..errors import B4Error
from ..spec import AppSpec, Kind, RouteSpec
from ..support.logs import log
from .agent import AgentProgram
from .program import Program
from .services import Services, TargetName


def load_services(app: AppSpec, target: TargetName) -> Services:
    """Raises one `B4Error` that lists every fault in the app's config."""
    if faults := list(_config_faults(app.config)):
        raise B4Error("\n".join(faults))
    return Services(app, target)


def load_programs(services: Services) -> dict[str, Program]:
    """By route key. Raises one `B4Error` that lists every fault in the routes."""
    programs = {}
    faults: list[str] = []
    if graph_ids := services.app.config.graph_ids:
        from ..contract.graph_ids import check_graph_ids

        faults += _errors(
            "b4_config.py", check_graph_ids(graph_ids, [each.key for each in services.app.routes])
        )
    for route in services.app.routes:
        if found := list(_errors(route.source, _agent_problems(route))):
            faults += found
            continue
        if route.schedule:
            faults += _errors(route.schedule[1], _schedule_problems(route.schedule[0], route.params))
        try:
            programs[route.key] = _program_class(route.kind)(route, services)
        except B4Error as error:
            faults.append(str(error))
    if faults:
        raise B4Error("\n".join(dict.fromkeys(faults)))  # a shared tool's fault is found once for each route
    return programs


def _program_class(kind: Kind) -> Callable[[RouteSpec, Services], Program]:
    """A bundle has only the kinds that its app has."""
    if kind == "agent":
        return AgentProgram
    if kind == "graph":
        from .graph.program import GraphProgram

        return GraphProgram
    if kind == "chain":
        from .chain import ChainProgram

        return ChainProgram
    from .workflow import WorkflowProgram

    return WorkflowProgram


def _agent_problems(route: RouteSpec) -> Iterator[Problem]:
    if isinstance(route.entry, Agent):
        yield from check_agent(vars(route.entry))


def _schedule_problems(schedule: object, params: Mapping[str, str]) -> Iterable[Problem]:
    from ..contract.schedules import EXAMPLE, check_params, check_schedule

    if not isinstance(schedule, Schedule):
        message = f"`schedule` is a {type(schedule).__name__}, not a `b4run.Schedule`"
        return [Problem(Code.SCHEDULE, (), message, f"Write `{EXAMPLE}`.")]
    return check_schedule(vars(schedule)) or check_params(schedule.input, params)


def _config_faults(config: object) -> Iterator[str]:
    if isinstance(config, Config):
        yield from _errors("b4_config.py", check_config(vars(config)))
    else:
        yield f"{Code.CONFIG}: b4_config.py: `config` is a {type(config).__name__}, not a `b4run.Config`."


def _errors(source: str, problems: Iterable[Problem]) -> Iterator[str]:
    for problem in problems:
        line = f"{problem.code}: {source}: {problem.message}. {problem.hint}"
        if problem.code.severity == "error":
            yield line
        else:
            log.warning("%s", line)
