"""The AG-UI wire. It only translates: runs start through the same gates as any other."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...runs import Runner
from ..access.threads import Access
from ..settings import ServerSettings


def routes(access: Access, runner: Runner, settings: ServerSettings) -> list[Route]:
    async def agui(request: Request) -> Response:
        from .endpoint import respond  # `ag_ui` is slow to import, and many apps never need it

        return await respond(request, access, runner, settings)

    # A key has slashes, and the server has decoded them by now.
    return [Route("/agui/{route:path}", agui, methods=["POST"])]
