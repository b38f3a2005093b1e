"""Reading files: encodings, syntax errors, limits, and valid code that is hard on the parser."""

import pytest

from b4c.analysis.report import Import, Unit

from .support import analyzer_for, codes, schema_of

TOOL = 'def t(city: str = "é"):\n    """Météo.\n\n    Demain."""\n'


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + TOOL.encode(),
        TOOL.replace("\n", "\r\n").encode(),
        TOOL.replace("\n", "\r").encode(),
        b"# coding: latin-1\n" + TOOL.encode("latin-1"),
        ("\f" + TOOL + "x = '\\d' is 1").encode(),
    ],
)
def test_encodings_and_line_ends(tool, content):
    report = tool(content)
    assert report.value.description == "Météo.\n\nDemain."
    assert schema_of(report)["properties"]["city"]["default"] == "é"


REFUSED = {
    "syntax": (b"\n\ndef t(:", "UNREADABLE", 3),
    "found_by_compile": (b"\nreturn 1", "UNREADABLE", 2),
    "null": (b"a\0", "UNREADABLE", 1),
    "not_utf8": (b"\n\n\nx = '\xe9'", "UNREADABLE", 4),
    "cookie": (b"# coding: hex\nx", "UNREADABLE", 1),
    "size": (b"#\n" * 1_100_000, "LIMIT", 1),
    "brackets": (b"x = " + b"(" * 300 + b")" * 300, "LIMIT", 1),
    "sum": (b"\nx = 1" + b"+1" * 1_001, "LIMIT", 2),
    "huge_sum": (b"\nx = 1" + b"+1" * 50_000, "LIMIT", 2),
    "or": (b"x = a" + b" or a" * 20_000, "LIMIT", 1),
    "comparison": (b"x = a" + b"<a" * 1_001, "LIMIT", 1),
    "methods": (b"x = a" + b".b()" * 1_001, "LIMIT", 1),
    "unary": (b"x = " + b"-" * 50_000 + b"1", "LIMIT", 1),
    "lambdas": (b"x = " + b"lambda: " * 9_000 + b"1", "LIMIT", 1),
    "import": (b"import a" + b".b" * 500_000, "LIMIT", 1),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refused(tool, case):
    content, code, line = REFUSED[case]
    report = tool(content)
    assert (report.value, codes(report), report.diagnostics[0].line) == (None, [code], line)


HARD = {
    "sum": "x = 1" + "+1" * 1_000,
    "attributes": "x = a" + ".b" * 1_000,
    "subscripts": "x = a" + "[0]" * 1_000,
    "brackets": "x = " + "[" * 150 + "]" * 150,
    "chains_in_chains": "x = " + "(" * 30 + "a" + (" or a" * 999 + ")") * 30,
    "strings": "x = (" + "'a' " * 20_000 + ")",
    "ternaries": "x = " + "a if b else " * 900 + "1",
    "lambdas": "x = " + "lambda: " * 600 + "1",
    "elifs": "if a: x = 0\n" + "elif b: x = 1\n" * 900,
    "comprehension": "x = [a " + "for a in b " * 15 + "if a " * 4_000 + "]",
    "table": "x = [" + "1, " * 100_000 + "]",
    "integer": "x = 0x" + "f" * 10_000,
}


@pytest.mark.parametrize("case", HARD)
def test_hard_but_valid_code_leaves_the_rest_of_the_file_static(tool, case):
    report = tool(f"{HARD[case]}\ndef t(known: int, hard=x): ...")
    assert schema_of(report)["properties"]["known"] == {"type": "integer"}
    assert set(codes(report)) <= {"DEFERRED"}


def test_the_hint_mentions_a_newer_python(make_app):
    app = make_app({"src/a.py": "def f(:"})
    report = analyzer_for(app.root, newer_python="3.99").analyze(Unit("module", "src/a.py"))
    assert "Python 3.99" in report.diagnostics[0].hint


def test_imports_are_listed_with_places(tool):
    report = tool("é = 1; import a.b\ntry:\n    from ..c import d\nfinally: ...\ndef t():\n    import e")
    assert report.imports == (
        Import(0, "a.b", None, 1, 8, False),
        Import(2, "c", "d", 3, 5, True),
        Import(0, "e", None, 6, 5, False),
    )
