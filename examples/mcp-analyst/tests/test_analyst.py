"""Only the model is scripted. The tools and the SQL are real."""

import json

import pytest
from b4c.testing import script
from b4run import RunError

from lib import database

BEST_SELLER = "SELECT name, sum(quantity) FROM sales JOIN products USING (sku) GROUP BY 1 ORDER BY 2 DESC"
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"


def test_the_analyst_reads_the_tables_and_corrects_its_query(agent_harness):
    run = agent_harness("/analyst").run(
        "What sells best?",
        script()
        .user("sells best")
        .calls_tool("list_tables", {})
        .calls_tool("run_query", {"sql": "SELECT units FROM sales"})
        .calls_tool("run_query", {"sql": BEST_SELLER})
        .replies("Mugs: 40 of them."),
    )
    assert run.error is None
    tables, mistake, result = (each.content for each in run.tool_results)
    assert "price_cents" in tables
    assert "no such column: units" in mistake
    assert json.loads(result)["rows"][0] == ["Mug", 40]


def test_numbers_are_numbers_and_codes_stay_text(monkeypatch, tmp_path):
    (tmp_path / "my stock.csv").write_text("code,on hand\n007,9\n12,10\n13,\n")
    monkeypatch.setattr(database, "TABLES", tmp_path)
    assert database.select('SELECT * FROM "my stock"') == (
        ["code", "on hand"],
        [("007", 9), ("12", 10), ("13", None)],
    )


@pytest.mark.parametrize("sql", ["DELETE FROM sales", "ATTACH '{}' AS other", "VACUUM INTO '{}'"])
def test_a_query_can_only_read(sql, tmp_path):
    with pytest.raises(RunError, match="authoriz"):
        database.select(sql.format(tmp_path / "other.sqlite"))
    assert not (tmp_path / "other.sqlite").exists()


def test_a_long_result_is_refused_rather_than_cut():
    with pytest.raises(RunError, match="over 100 rows"):
        database.select(ENDLESS.format("i"))


def test_a_slow_query_is_stopped(monkeypatch):
    monkeypatch.setattr(database, "MAX_SECONDS", 0)
    with pytest.raises(RunError, match="interrupted"):
        database.select(ENDLESS.format("count(*)"))
