"""Apps with one mistake, written `[[wrong|right]]`, and their mended twins."""

import re

from tests.support.compiler import diagnostics

_CHOICE = re.compile(r"\[\[(?!\[)([^|\n]*)\|(.*?)\]\]")


def findings(make_app, files, codes):
    found = diagnostics(make_app(files))
    assert [each for each in found if each.is_error or each.code.name == "UNCHECKED"] == []
    return [each for each in found if each.code.value in codes]


def assert_silent(make_app, files, codes):
    assert findings(make_app, files, codes) == []


def assert_twins(make_app, files, code, codes):
    """The wrong app gets `code` at the marked line, and the right one gets none of `codes`."""
    files = {name: text.lstrip("\n") for name, text in files.items()}  # as `make_app` does
    ((file, mark),) = [(name, mark) for name, text in files.items() for mark in _CHOICE.finditer(text)]
    wrong, right = (files | {file: _CHOICE.sub(side, files[file])} for side in (r"\1", r"\2"))
    line = files[file].count("\n", 0, mark.start()) + 1
    found = findings(make_app, wrong, codes)
    assert [(each.code.value, each.file, each.line) for each in found] == [(code, file, line)]
    assert_silent(make_app, right, codes)
