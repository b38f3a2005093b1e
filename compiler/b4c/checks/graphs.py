"""Merges what was found in each graph, since files and graphs can share a builder or a function."""

from collections.abc import Iterable

from b4c.analysis.report import GraphFindings, Report
from b4c.diagnostics import Diagnostic


def check_graphs(reports: Iterable[Report]) -> list[Diagnostic]:
    graphs = [fact for report in reports for fact in report.facts if isinstance(fact, GraphFindings)]
    sound = {(place.file, place.line, place.column) for graph in graphs for place in graph.sound}
    found = [each for graph in graphs for each in graph.certain]
    found += (each for graph in graphs for each in graph.suspected if _position(each) not in sound)
    # A route knows that a graph is compiled at start-up, where the graph's own module only warns.
    by_position: dict[object, Diagnostic] = {}
    for each in sorted(found, key=lambda each: (not each.is_error, each.message)):
        by_position.setdefault(_position(each), each)
    return list(by_position.values())


def _position(diagnostic: Diagnostic) -> tuple[object, ...]:
    return diagnostic.file, diagnostic.line, diagnostic.column
