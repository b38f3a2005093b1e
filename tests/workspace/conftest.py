import pytest


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """The workspace's folder."""
    (folder := tmp_path / "workspace").mkdir()
    monkeypatch.setenv("B4_WORKSPACE_DIR", str(folder))
    return folder
