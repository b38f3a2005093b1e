import gc

import pytest


@pytest.fixture(scope="module", autouse=True)
def collect_dropped_clients():
    """While no loop runs. An SDK client closes itself on the loop that collects it, failing that test."""
    yield
    gc.collect()
