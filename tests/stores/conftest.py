import pytest

from tests.support.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as running:
        yield running


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def anyio_backend():
    return "asyncio"
