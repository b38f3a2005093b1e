import pytest

from tests.support.apps import App
from tests.support.server import Server


@pytest.fixture(scope="module")
def bundle(request, tmp_path_factory):
    """Built from the test module's `FILES`."""
    return App(tmp_path_factory.mktemp("app") / "root", request.module.FILES).build()


@pytest.fixture(scope="module")
def server(bundle, scripted):
    with Server(bundle, scripted.env) as running:
        yield running
