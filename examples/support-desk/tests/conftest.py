import os

import pytest

# The app reads this as it loads. With it, the tests need no .env.
os.environ["JWT_SECRET"] = "a secret that only the tests sign with"


@pytest.fixture(autouse=True)
def fresh_orders(monkeypatch, tmp_path):
    monkeypatch.setenv("B4_DATA_DIR", str(tmp_path))
