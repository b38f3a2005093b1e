"""LangGraph Agent Server's protocol, under `/langgraph`."""

from starlette.routing import BaseRoute

from ...runs import Runner
from ..access import Access
from ..settings import Settings


def mount(access: Access, runner: Runner, settings: Settings) -> list[BaseRoute]:
    return []
