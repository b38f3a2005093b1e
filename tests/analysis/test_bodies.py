"""Leaving function bodies out of the parse changes nothing that analysis keeps."""

import ast
import sysconfig
from pathlib import Path

import libcst
import pytest

from b4c.analysis.syntax.outline import opening_imports, without_bodies
from b4c.analysis.syntax.statements import lower_module

ODD = '''
def one_line(a): return 1
def semicolon(a):
    "Doc."; return (1,
        2)
def continued(a): \\
    return 1
def decorated_first():
    @cache
    def inner(): ...
def only_doc():
    "Doc."
def parenthesised():
    ("Doc"
     ".")
    (yield
    )
class Holder:
\tdef tabbed(self):
\t\t"é"
\t\treturn """
text"""  # a comment
\tfield: int = 1
'''
LIBRARY = Path(sysconfig.get_path("stdlib"))


@pytest.mark.parametrize("name", ["odd", "dataclasses.py", "statistics.py", "asyncio/tasks.py"])
def test_the_same_facts(name):
    text = ODD if name == "odd" else (LIBRARY / name).read_text()
    short = without_bodies(text, ast.parse(text))
    assert len(short) < len(text)
    assert lower_module(libcst.parse_module(short).body) == lower_module(libcst.parse_module(text).body)


IMPORTS = """"Doc."
import a, b.c, d.e as f
from . import g
from ..h.i import (j as k,
    \ufb01)
from m import *
import n; import o
x = 1
"""


def test_the_opening_imports_bind_what_libcst_reads():
    imports, rest = opening_imports(IMPORTS, ast.parse(IMPORTS))
    assert [name for name, _ in imports] == ["a", "b", "f", "g", "k", "fi", "*"]
    whole = lower_module(libcst.parse_module(IMPORTS).body)
    assert lower_module(libcst.parse_module(rest).body, imports=imports) == whole
