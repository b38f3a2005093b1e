import pytest

from .support import analyze


@pytest.fixture
def tool(make_app):
    """The report on `src/tools/t.py`, given its source and any other files."""
    return lambda source, files=None: analyze(
        make_app({"src/tools/t.py": source, **(files or {})}), "tool", "src/tools/t.py"
    )


@pytest.fixture
def entry(make_app):
    return lambda source, files=None: analyze(
        make_app({"src/app/a/index.py": source, **(files or {})}), "entry", "src/app/a/index.py"
    )
