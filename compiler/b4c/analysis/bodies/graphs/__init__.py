"""Reads how a `StateGraph` is built."""

from collections.abc import Iterator

from b4c.analysis.bodies.body import Body
from b4c.analysis.report import Fact, Unit

from .builders import exported
from .structure import Structure


def read_graphs(body: Body, unit: Unit) -> Iterator[Fact]:
    if unit.role == "entry" and "graph" in body.text and (builder := exported(body, "graph")):
        yield from filter(None, [Structure(builder).to_ir()])
