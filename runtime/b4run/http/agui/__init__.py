from starlette.routing import Route

from ...runs import Runner
from ..access import Access
from ..settings import Settings


def routes(access: Access, runner: Runner, settings: Settings) -> list[Route]:
    return []
