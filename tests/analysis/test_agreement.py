"""Static schemas against pydantic's, on generated apps. `SCHEMA_SEEDS=600` makes it a long run."""

import os
from collections import Counter

import pytest

from b4c.analysis.report import Unit

from .generator import Generator
from .support import analyzer_for, comparable, importable, pydantic_schema, schema_of

SEEDS = int(os.environ.get("SCHEMA_SEEDS", "40"))
TOOLS = 10


def compare(app, package):
    """For each tool that pydantic accepts: its file, and `equal`, `deferred` or `wrong`."""
    analyzer = analyzer_for(app.root)
    with importable(app.root):
        for name in (f"t{number}" for number in range(TOOLS)):
            file = f"src/{package}/{name}.py"
            report = analyzer.analyze(Unit("tool", file))
            try:
                expected = pydantic_schema(f"{package}.{name}", name)
            except Exception:
                continue  # the generator also writes what Python or pydantic refuses
            if report.value and report.value.parameters.deferred:
                yield file, "deferred"
            else:
                equal = report.value and comparable(schema_of(report)) == comparable(expected)
                yield file, "equal" if equal else "wrong"


@pytest.mark.timeout(180 + SEEDS)
def test_generated_signatures(make_app):
    outcomes = {}
    for seed in range(SEEDS):
        package = f"seed{seed}"
        outcomes.update(compare(make_app(Generator(seed).app(package, TOOLS)), package))
    counts = Counter(outcomes.values())
    print(dict(counts))
    assert [file for file, outcome in outcomes.items() if outcome == "wrong"] == []
    assert len(outcomes) >= 0.6 * SEEDS * TOOLS
    assert counts["equal"] >= 0.8 * len(outcomes)
