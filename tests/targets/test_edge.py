import pytest

from tests.support.compiler import WORKFLOW, diagnose
from tests.support.hosts import EdgeServer

FAILING = {"src/app/(g)/[id]/index.py": "def workflow(state: dict):\n    return 1 / 0\n"}


@pytest.mark.parametrize("env", [{}, {"B4_STORE": "sqlite"}])
def test_with_no_store_requests_say_so(make_app, env):
    with EdgeServer(make_app(FAILING).build("edge"), env) as server:
        assert [server.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        assert server.post_run("/[id]#workflow", {"id": "1"}).json()["error"]["code"] == "B4_E5301"
        assert "FORBIDDEN" not in server.log


def test_a_traceback_from_the_zip_names_the_authors_file(make_app):
    with EdgeServer(make_app(FAILING).build("edge"), {"B4_STORE": "memory"}) as server:
        assert server.post_run("/[id]#workflow", {"id": "1"}).status_code == 500
        assert 'File "src/app/(g)/[id]/index.py", line 2' in server.log


def test_every_target_reports_all_that_it_refuses_in_one_run(make_app):
    app = make_app({
        "b4_config.py": 'from b4run import Config\nconfig = Config(build={"targets": ["edge", "langgraph"]})',
        "src/app/a/index.py": WORKFLOW,
        "src/app/a/schedule.py": "",
        "workspace/notes.md": "",
    })  # fmt: skip
    refused = [file for code, file in diagnose(app) if code == "B4_E1005"]
    assert refused == ["src/app/a/schedule.py", "src/app/a/schedule.py", "workspace"]
    app.b4c("build", status=1)
    assert not (app.root / ".b4").exists()
