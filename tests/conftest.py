import uuid

import pytest

from tests.support.apps import App
from tests.support.model import Model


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
    return scripted


@pytest.fixture
def thread():
    return str(uuid.uuid4())
