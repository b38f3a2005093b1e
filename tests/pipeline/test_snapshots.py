"""The IR of each valid fixture, and what the command prints for each invalid one."""

import json

import pytest

from b4c import ir
from tests.support.apps import FIXTURES
from tests.support.compiler import diagnostics, ir_of

APPS = sorted(path.name for path in (FIXTURES / "apps").iterdir())
INVALID = sorted(path.name for path in (FIXTURES / "invalid").iterdir())


def plain(value):
    if isinstance(value, ir.SourceFile):
        return f"{value.path} -> {value.bundled}"
    if isinstance(value, ir.Schema):
        value = value._replace(json=json.loads(value.json))
    if isinstance(value, frozenset):
        return sorted(value)
    if hasattr(value, "_asdict"):
        return {name: plain(member) for name, member in value._asdict().items()}
    return [plain(member) for member in value] if isinstance(value, tuple) else value


@pytest.mark.parametrize("name", APPS)
def test_ir(make_app, snapshot, name):
    compiled = ir_of(make_app(fixture=f"apps/{name}"))
    assert len({compiled, ir_of(make_app(fixture=f"apps/{name}"))}) == 1  # frozen, and the same anywhere
    assert json.dumps(plain(compiled), indent=1) == snapshot


@pytest.mark.parametrize("name", INVALID)
def test_diagnostics(make_app, snapshot, name):
    app = make_app(fixture=f"invalid/{name}")
    status = int(any(each.is_error for each in diagnostics(app)))
    assert app.b4c("build", status=status).stderr == snapshot
    assert (app.root / ".b4").exists() == (status == 0)
