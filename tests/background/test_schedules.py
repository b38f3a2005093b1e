"""When ticks are due, and what becomes of those that fall while no server is up."""

import json
import sqlite3
import time
from contextlib import closing, nullcontext
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise

import pytest

from b4run.background.records import id_from
from b4run.background.timetable import Timetable
from tests.support.apps import App
from tests.support.postgres import Postgres, sql
from tests.support.server import Server, until

NEW_YORK = "America/New_York"


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("cron", "zone", "expected"),
    [
        ("30 1 * * *", NEW_YORK, "2027-11-06T01:30-04 2027-11-07T01:30-04 2027-11-08T01:30-05"),
        ("0,30 1 * * *", NEW_YORK, "2027-11-07T01:00-04 2027-11-07T01:30-04 2027-11-08T01:00-05"),
        ("0 2 * * *", NEW_YORK, "2027-11-06T02:00-04 2027-11-07T02:00-05 2027-11-08T02:00-05"),
        ("30 2 * * *", NEW_YORK, "2027-03-13T02:30-05 2027-03-14T03:00-04 2027-03-15T02:30-04"),
        ("30 3 * * *", NEW_YORK, "2027-03-13T03:30-05 2027-03-14T03:30-04 2027-03-15T03:30-04"),
        ("0 2,3 * * *", NEW_YORK, "2027-03-13T03:00-05 2027-03-14T03:00-04 2027-03-15T02:00-04"),
        (
            "5 30 2 * * sun",
            "Europe/Paris",
            "2027-10-24T02:30:05+02 2027-10-31T02:30:05+02 2027-11-07T02:30:05+01",
        ),
        ("@daily", "America/Havana", "2027-11-06T00:00-04 2027-11-07T00:00-04 2027-11-08T00:00-05"),
        ("@daily", "America/Havana", "2027-03-13T00:00-05 2027-03-14T01:00-04 2027-03-15T00:00-04"),
        (
            "15 2 * * *",
            "Australia/Lord_Howe",
            "2027-10-02T02:15+10:30 2027-10-03T02:30+11 2027-10-04T02:15+11",
        ),
    ],
)
def test_a_time_of_day_comes_once_when_the_clocks_change(cron, zone, expected):
    timetable, ticks = Timetable(cron, zone), [*map(at, expected.split())]
    assert [*islice(timetable.after(ticks[0]), 2)] == ticks[1:]
    for last, following in pairwise(ticks):
        for moment in (last, min(last + 2400, following - 1), following - 1):
            assert next(timetable.after(moment)) == following
            assert timetable.latest(0, moment) == last


@pytest.mark.parametrize("night", ["2027-11-07T00:00-04", "2027-03-14T00:00-05"])
@pytest.mark.parametrize(
    ("cron", "pace"),
    [
        ("*/15 * * * *", 900),
        ("0,30 * * * *", 1800),
        ("@hourly", 3600),
        ("0 0-23 * * *", 3600),
        ("0 */20 0-6 * * *", 1200),
    ],
)
def test_an_interval_keeps_its_pace_when_the_clocks_change(night, cron, pace):
    timetable, ticks = Timetable(cron, NEW_YORK), range(int(at(night)), int(at(night)) + 5 * 3600, pace)
    assert [next(timetable.after(each + 0.5)) for each in ticks[:-1]] == [*ticks[1:]]
    assert [*timetable.between(ticks[0], ticks[-1])] == [*ticks[1:]]


FILES = {
    "src/app/w/index.py": """
        import os

        def workflow(state: dict) -> None:
            with open(os.environ["MARKS"], "a") as file:
                file.write("x")
    """,
    "src/app/w/schedule.py": """
        import os

        from b4run import Schedule

        schedule = Schedule(cron=os.environ["CRON"])
    """,
}
DAY = 86_400


@pytest.fixture
def server(tmp_path, request):
    """Its daily tick was due an hour before the schedule existed."""
    due = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(hours=1)
    env = {"CRON": f"{due.minute} {due.hour} * * *", "MARKS": str(tmp_path / "marks")}
    with Postgres() if getattr(request, "param", "") == "postgres" else nullcontext() as postgres:
        env |= {"B4_DATABASE_URL": postgres.url} if postgres else {}
        with Server(App(tmp_path / "app", FILES).build(), env) as server:
            server.due = due
            yield server


def change(server, statement, *values):
    if url := server.env.get("B4_DATABASE_URL"):
        return sql(f"{url}?options=-csearch_path%3Db4_dbos", statement.replace("?", "%s"), *values)
    with closing(sqlite3.connect(server.data / "background.sqlite")) as db, db:
        return db.execute(statement, values).fetchall()


def threads(server):
    return [each["thread_id"] for each in server.http.post("/threads/search", json={}).json()]


@pytest.mark.parametrize("server", ["sqlite", "postgres"], indirect=True)
def test_the_latest_missed_tick_runs_once_and_the_others_are_logged(server, tmp_path):
    with Server(server.bundle, server.env) as other:
        assert threads(server) == []
        change(server, "UPDATE schedules SET done_until = done_until - ?", 3 * DAY)
        until(lambda: "missed its ticks" in server.log + other.log and (tmp_path / "marks").exists())
        time.sleep(1.5)  # in which both look again
        log = server.log + other.log
    first, second = (server.due - timedelta(days) for days in (2, 1))
    assert log.count(f"missed its ticks at {first}, {second}. The one at {server.due} runs.") == 1
    assert "skipped" not in log
    assert threads(server) == [id_from(f"/w {server.due.timestamp()}")]
    assert (tmp_path / "marks").read_text() == "x"


def test_a_changed_schedule_backfills_nothing(server):
    server.kill()
    change(server, "UPDATE schedules SET done_until = done_until - ?", DAY)
    server.env["CRON"] = f"30 {server.env['CRON']}"
    before = time.time()
    server.start()
    assert change(server, "SELECT done_until >= ? FROM schedules", before) == [(1,)]
    assert f"missed its ticks at {server.due}. It has changed" in server.log
    assert threads(server) == []


def test_a_schedule_that_dbos_kept_goes_on_from_its_last_tick(server):
    server.kill()
    ((entry,),) = change(server, "DELETE FROM schedules RETURNING entry")
    change(
        server,
        "INSERT INTO workflow_schedules (schedule_id, schedule_name, workflow_name, schedule, context,"
        " last_fired_at, application_name) VALUES ('1', '/w', 'b4run.tick', ?, ?, ?, 'b4run')",
        json.loads(entry)["cron"],
        entry,
        (server.due - timedelta(1)).isoformat(),
    )
    server.start()
    assert until(lambda: threads(server), 20) == [id_from(f"/w {server.due.timestamp()}")]
    assert change(server, "SELECT * FROM workflow_schedules") == []
