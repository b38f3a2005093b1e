import pytest

from tests.support.apps import App


@pytest.fixture
def make_app(tmp_path_factory):
    return lambda files=None, fixture=None: App(tmp_path_factory.mktemp("app") / "root", files, fixture)
