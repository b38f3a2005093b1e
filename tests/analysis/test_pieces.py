"""A large file is parsed in pieces, and means what it would mean whole."""

import argparse
import dataclasses
import subprocess
import sys
import typing
from pathlib import Path

import pytest

from b4c.analysis.syntax import checking, nodes, pieces
from b4c.analysis.syntax.source import read_source

from .support import codes, schema_of

ODD = '''
"""Doc."""
from __future__ import annotations
a = 1
g = 1; h = [
2]; i = 3; j = 4
@first
@second(1, 2, key=3)
class A:
    """Doc."""
    x: int = 1
    "About x."
    y: str = "(#"  # )
    z = \\
1
    async  def f(self, a, b, c):
        "Doc."
        import os
        async for a in b:
            await a
            continue
        return [x for x, y, z in a], {**a, 1: lambda b, c=1: 2, 3: 4, **b}, a[1, 2, 3:4, 5]
match a:
    case [1, 2, 3]: m = 1
    case {1: 2, 3: 4, **rest}:
        n = 1
        o = 1
    case [p]: pass
    case _: pass
try:
    import b
    import c
except E:
    b = c = None
    d = """
e = 1
"""
finally:
    f = 1
'''


def reading(path):
    source = read_source(str(path.parent), path.name, None)
    # Instances of a marker class are all alike.
    return repr(source.module.scope), source.module._replace(scope=None), source.imports


@pytest.mark.parametrize("module", [None, argparse, dataclasses, typing])
def test_pieces_agree_with_the_whole(module, tmp_path, monkeypatch):
    for marker in (nodes.Opaque, nodes.Deleted):
        monkeypatch.setattr(marker, "__repr__", lambda self: type(self).__name__)
    path = tmp_path / "m.py"
    path.write_text(text := Path(module.__file__).read_text() if module else ODD)
    monkeypatch.setattr(checking, "_LARGE_FILE", 0)
    monkeypatch.setattr(pieces, "_STATEMENT_TOKENS", 10**9)
    whole = reading(path)
    monkeypatch.setattr(pieces, "_STATEMENT_TOKENS", 50 if module else 0)
    assert checking.check_source(str(tmp_path), "m.py", None).in_pieces[1]
    assert reading(path) == whole
    monkeypatch.setattr(pieces, "_ITEM_TOKENS", 0)
    assert all(piece.parse() for piece in checking._check_in_pieces(text)[2][1].values())


def test_a_fault_in_a_piece_is_reported_at_its_line(tool):
    report = tool("def f():\n    pass\n" * 4_000 + "return\n" + "def f():\n    pass\n" * 4_000)
    assert (codes(report), report.diagnostics[0].line) == (["UNREADABLE"], 8_001)


def test_a_list_that_is_changed_through_a_large_table_is_not_trusted(tool):
    table = "TABLE = [0, SIZES, " + "1, " * 40_000 + "]"
    report = tool(f"SIZES = [1]\n{table}\nTABLE[1].append(2)\ndef t(known: int, sizes: list = SIZES): ...")
    assert schema_of(report)["properties"].get("sizes", {}).get("default") != [1]


SHAPES = {
    "table": ("D = [", "1,", "]\n"),
    "tables": ("", "D = [" + "a," * 30_000 + "]\n", ""),
    "body": ("def f(a):\n", " a=f(a)\n", ""),
    "comments": ("a = 1\n", "#\n", "b = 1\n"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("shape", SHAPES)
def test_memory_for_a_large_file(shape, tmp_path):
    """At a quarter of the limit, to be quick. Parsed whole, each of these takes more than is allowed here."""
    start, each, end = SHAPES[shape]
    (tmp_path / "m.py").write_text(start + each * (checking.MAX_BYTES // 4 // len(each)) + end)
    code = (
        "from b4c.analysis.syntax.source import read_source\n"
        "assert read_source('.', 'm.py', None).module\n"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)) < 160_000
