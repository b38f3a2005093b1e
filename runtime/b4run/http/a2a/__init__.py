"""The A2A wire. It only translates: a context is a thread, and a task is read from the record of runs."""

from starlette.routing import Route

from ...contract.hints import install_command
from ...errors import B4Error
from ...runs import Runner
from ..access.threads import Access
from ..settings import ServerSettings


def routes(access: Access, runner: Runner, settings: ServerSettings, outlives_requests: bool) -> list[Route]:
    try:
        import a2a.types  # noqa: F401
        import sse_starlette  # noqa: F401
    except ModuleNotFoundError as error:
        command = install_command("a2a-sdk[http-server]>=1.4,<2")
        raise B4Error(f'`expose = ["a2a"]` needs a package ({error}). Run: {command}') from None
    from .endpoint import AgentEndpoint

    return [
        route
        for name, spec in runner.app.exposed_by("a2a").items()
        for route in AgentEndpoint(access, runner, settings, spec.key, outlives_requests).routes(name)
    ]
