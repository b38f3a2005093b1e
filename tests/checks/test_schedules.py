import subprocess
import sys

import pytest

from b4run import Config, Schedule
from b4run.api.config_rules import check_config
from b4run.contract.schedules import check_schedule
from b4run.errors import B4Error
from b4run.runs import Runner
from b4run.spec import AppSpec, RouteSpec
from tests.support.apps import clean_environment
from tests.support.compiler import WORKFLOW, diagnose, diagnostics, emitted


def scheduled(options, folder="w"):
    source = f"import os\nfrom b4run import Schedule\nschedule = Schedule({options})\n"
    return {f"src/app/{folder}/index.py": WORKFLOW, f"src/app/{folder}/schedule.py": source}


def configured(options):
    source = f"from b4run import Config\nconfig = Config({options})\n"
    return {"src/app/w/index.py": WORKFLOW, "b4_config.py": source}


def said(**options):
    return " ".join(f"{each.message}. {each.hint}" for each in check_schedule({"cron": "@daily", **options}))


@pytest.mark.parametrize(
    "cron", ["*/5 * * * * *", "0 9 * * MON-fri", "0 0 29 2 *", "0 0 L * *", "0 8 * * mon#1", " 0\t0 1 * 7 "]
)
def test_good_crons(cron):
    assert said(cron=cron) == ""


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cron": "61 * * * *"}, "the minute cannot be '61'"),
        ({"cron": "0 0 24 * * *"}, "the hour cannot be '24'"),
        ({"cron": "*/0 * * * *"}, "the minute cannot be '*/0'"),
        ({"cron": "* * * *"}, "it has 4 fields"),
        ({"cron": "0 0 0 1 1 * 2025"}, "it has 7 fields"),
        ({"cron": "R(0-30) * * * *"}, "has a random field"),
        ({"cron": ""}, "it has 0 fields"),
        ({"cron": "0 0 31 4 *"}, "never fires"),
        ({"cron": "1," * 600 + "1 * * * *"}, "longer than 1,000"),
        ({"cron": 5}, "must be a string"),
        ({"timezone": "europe/paris"}, "Did you mean `Europe/Paris`?"),
        ({"timezone": "New York"}, "Did you mean `America/New_York`?"),
        ({"timezone": "localtime"}, "there is no time zone"),
        ({"input": {"a": [{"b": float("nan")}]}}, "`input.a.b` cannot hold nan"),
        ({"input": {1: 2}}, "a key of `input` cannot be 1"),
        ({"time_zone": "UTC"}, "Did you mean `timezone`?"),
    ],
)
def test_a_fault_is_named(options, words):
    assert words in said(**options)


@pytest.mark.parametrize(
    ("folder", "input", "is_good"),
    [
        ("[id]", '{"id": "1"}', True),
        ("[id]", '{"id": os.getcwd()}', True),
        ("[id]", "dict(os.environ)", True),
        ("[id]", '{"id": 1}', False),
        ("[id]", '{"other": os.getcwd()}', False),
        ("[...id]", '{"id": ["a", os.getcwd()]}', True),
        ("[...id]", '{"id": []}', False),
        ("[[...id]]", "{}", True),
    ],
)
def test_the_input_holds_the_routes_parameters(make_app, folder, input, is_good):
    found = diagnose(make_app(scheduled(f'cron="@daily", input={input}', folder)))
    assert found == ([] if is_good else [("B4_E1124", f"src/app/{folder}/schedule.py")])


def test_routes_shows_them_and_start_up_checks_what_is_computed(make_app):
    app = make_app(
        scheduled('cron="0 9 * * *", timezone="Asia/Tokyo"', "(g)/a-b") | scheduled('cron=os.environ["CRON"]')
    )
    assert "schedule: 0 9 * * * (Asia/Tokyo)" in app.b4c("routes").stdout
    assert app.routes()["/w#workflow"]["schedule"] == {
        "cron": None,
        "timezone": "UTC",
        "file": "src/app/w/schedule.py",
    }
    command, env = [sys.executable, "-c", "import server"], clean_environment(CRON="0 25 * * *")
    done = subprocess.run(command, cwd=app.build(), env=env, capture_output=True, text=True)
    assert done.returncode == 1
    assert "B4_E1124: src/app/w/schedule.py: '0 25 * * *' is not a cron expression" in done.stderr


@pytest.mark.parametrize(
    ("export", "words"), [("@daily", "is a str"), (Schedule(cron="@daily"), "lacks the route's parameter")]
)
def test_start_up_checks_the_export(export, words):
    route = RouteSpec(
        id="/[id]",
        kind="workflow",
        entry=lambda state: state,
        source="index.py",
        params={"id": "one"},
        schedule=(export, "schedule.py"),
    )
    with pytest.raises(B4Error, match=words):
        Runner(AppSpec(name="app", routes=[route], config=Config()))


@pytest.mark.parametrize(
    ("files", "is_on"),
    [
        (scheduled('cron="@daily"'), True),
        (configured("background={}"), True),
        (configured("background=None"), False),
    ],
)
def test_only_the_server_has_dbos_and_only_when_it_is_on(make_app, files, is_on):
    app = make_app(files)
    assert ("dbos>=3.9,<4" in emitted(app)["requirements.txt"].splitlines()) is is_on
    assert diagnose(app, "server") == []
    assert [code for code, _ in diagnose(app, "edge", "langgraph")] == ["B4_E1005"] * 2 * is_on
    app.write({"src/dbos.py": ""})
    assert diagnose(app, "server") == [("B4_E1104", "src/dbos.py")] * is_on


def test_retention_is_a_warning_where_nothing_sweeps(make_app):
    app = make_app(configured('server={"thread_ttl_seconds": 30 * 86400}'))
    found = diagnostics(app, "server", "edge", "langgraph")
    assert [each.code for each in found] == ["B4_W1103"] * 2


@pytest.mark.parametrize(
    "options",
    [
        {"background": True},
        {"background": {"concurrency": 0}},
        {"background": {"max_pendng": 1}},
        *({"server": {"thread_ttl_seconds": each}} for each in (0, -1, True, "1d", float("inf"))),
    ],
)
def test_bad_settings(options):
    assert [each.code for each in check_config(options)] == ["B4_E1107"]
