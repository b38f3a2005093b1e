"""LangGraph's private names stay in one module, so that an upgrade has one file to check."""

import re

from tests.support.apps import REPOSITORY

RUNTIME = REPOSITORY / "runtime" / "b4run"
PRIVATE = re.compile(
    r"langgraph[\w.]*\._\w+|from langgraph[\w.]* import (?:\([^)]*|.*)\b_\w+"
    r"""|__pregel_|["'](?:branch:|join:|__(?:root|metadata|resume)__)"""
    r"|\b_a?run_one\b|\b_global_handlers\b|\b(?:interrupt|subgraph|call)_counter\b|\b_unpack_ext_hook\b"
)


def test_only_one_module_has_private_names():
    found = {
        path.relative_to(RUNTIME).as_posix(): names
        for path in RUNTIME.rglob("*.py")
        if (names := PRIVATE.findall(path.read_text()))
    }
    assert found.pop("langgraph_internals.py")
    assert found == {}
