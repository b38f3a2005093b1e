import os

import pytest

from lib import orders

# The app reads this as it loads. With it, the tests need no .env.
os.environ["JWT_SECRET"] = "a secret that only the tests sign with"


@pytest.fixture(autouse=True)
def fresh_orders(monkeypatch, tmp_path):
    monkeypatch.setattr(orders, "database_path", lambda: tmp_path / "orders.sqlite")
