"""LangGraph Agent Server's protocol, under `/langgraph`."""

import functools

from starlette.routing import BaseRoute, Mount
from starlette.types import ASGIApp, Receive, Scope, Send

from ...runs import Runner
from ..access.threads import Access
from ..settings import ServerSettings


def mount(access: Access, runner: Runner, settings: ServerSettings) -> list[BaseRoute]:
    @functools.cache
    def load() -> ASGIApp:  # at the first request, so that other apps do not pay for it
        from .router import router

        return router(access, runner, settings)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        await load()(scope, receive, send)

    if runner.background:
        load()  # crons are due whether or not a request comes
    return [Mount("/langgraph", app)]
