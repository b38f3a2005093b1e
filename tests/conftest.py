import uuid

import pytest

from tests.support.apps import App
from tests.support.model import Model
from tests.support.server import Server

# Workers take files in order. Were one of these last, the other workers would stand idle until it ends.
SLOW = ("tests/cluster/", "tests/cli/test_dev.py", "tests/parity/", "tests/targets/", "tests/project/")


def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: not item.nodeid.startswith(SLOW))


@pytest.fixture
def make_app(tmp_path_factory):
    return lambda files=None, fixture=None: App(tmp_path_factory.mktemp("app") / "root", files, fixture)


@pytest.fixture(scope="module")
def scripted():
    with Model() as model:
        yield model


@pytest.fixture
def model(scripted):
    scripted.plays()
    scripted.window = None
    return scripted


@pytest.fixture
def thread():
    return str(uuid.uuid4())


@pytest.fixture(scope="module")
def bundle(request, tmp_path_factory):
    """Built from the test module's `FILES`."""
    return App(tmp_path_factory.mktemp("app") / "root", request.module.FILES).build()


@pytest.fixture(scope="module")
def server(bundle, scripted):
    with Server(bundle, scripted.env) as running:
        yield running
