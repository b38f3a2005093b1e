"""Finds the arguments that a tool's docstring describes, but the tool lacks."""

import json
import re
from collections.abc import Collection, Iterator

from b4c import ir
from b4c.analysis.values import AppFunction
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code
from b4run.contract.hints import suggest

# These start a line of prose at least as often as they name an argument.
_LABELS = frozenset(
    {"caution", "default", "defaults", "eg", "example", "examples", "format", "hint", "ie", "important"}
    | {"nb", "none", "note", "notes", "optional", "options", "raises", "required", "return", "returns"}
    | {"see", "tip", "todo", "usage", "values", "warning", "yields"}
)
_SPHINX = re.compile(r"\s*:(?:param|parameter|arg|argument|key|keyword) (?:[^:]* )?(\w+):")
_OTHER = re.compile(r"\s*(?:[-*+] +)?[`*]*(\w+(?:, ?\w+)*)[`*]*(?: ?\(.*\))?(?: ?:|$)")
_OPENS_A_LIST = re.compile(
    r"(?::|\b(?:of|either|are|be|is)|\b(?:one of|following|these|below|values|options|choices)\.?)$", re.I
)


def stale_arguments(
    function: AppFunction, documented: Collection[str], tool: ir.Tool, source: str
) -> Iterator[Diagnostic]:
    """`source` is the text of the function's file."""
    parameters = function.node.parameters
    taken = {one.name for one in parameters}
    suspects = [name for name in documented if name not in taken]
    if not suspects or any(one.kind == "**" for one in parameters):
        return
    schema = json.loads(tool.parameters.json)
    properties = schema.get("properties", {})
    # A docstring may list a parameter's own fields or choices, and these are unknown for some.
    undocumented = properties.keys() - set(documented)
    if not undocumented and any(_is_open(each, tool.parameters.deferred) for each in properties.values()):
        return
    inner, folded = set(_names_in(schema)), {name.lower() for name in taken}
    lines = _entry_lines(function, source)
    inner.update(_listed_values(function.node.docstring or "", taken, properties))
    for name in suspects:
        is_label = name.lower() in _LABELS or not (name[0].islower() or name.lower() in folded)
        if is_label or name in inner or name not in lines:
            continue
        message = f"the docstring describes `{name}`, but `{tool.name}` has no such argument"
        hint = suggest(name, undocumented, "Rename or remove the entry, or add the parameter.")
        place = (*lines[name], len(name))
        yield Diagnostic(Code.DOCSTRING_ARGUMENT, message, function.place.module.file, hint, (), *place)


def _listed_values(docstring: str, taken: set[str], properties: dict[str, object]) -> Iterator[str]:
    """The entries after a string's own that are its values, though they are not indented under it."""
    groups: list[tuple[str, list[str], list[str]]] = []  # a parameter, its text, and the entries after it
    for line in docstring.split("\n"):
        entry = _SPHINX.match(line) or _OTHER.match(line)
        if entry and entry[1] in taken:
            groups.append((entry[1], [line[entry.end() :]], []))
        elif groups and entry and entry[1][0].islower() and entry[1] not in _LABELS:
            groups[-1][2].append(entry[1])
        elif groups and not groups[-1][2]:
            groups[-1][1].append(line)
    for parameter, lines, after in groups:
        schema, text = properties.get(parameter), " ".join(lines).strip()
        if not isinstance(schema, dict) or '"string"' not in json.dumps(schema):
            continue
        named = {*re.findall(r"[\"'`](\w+)[\"'`]", text), *re.findall(r"\b(\w+),? or\b", text)}
        named.update(re.findall(r"\bor (\w+)", text))
        if _OPENS_A_LIST.search(text) or schema.get("default") in after or named.intersection(after[:1]):
            yield from after


def _is_open(schema: dict[str, object], deferred: bool) -> bool:
    is_mapping = schema.get("type") == "object" and "properties" not in schema
    return is_mapping or (deferred and schema.keys() <= {"description", "default"})


def _names_in(schema: object) -> Iterator[str]:
    if isinstance(schema, dict):
        for key in ("properties", "enum"):
            if isinstance(names := schema.get(key), dict | list):
                yield from (each for each in names if isinstance(each, str))
    for each in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from _names_in(each)


def _entry_lines(function: AppFunction, source: str) -> dict[str, tuple[int, int]]:
    """The line and column of each name that starts an entry, from the function's `def` on."""
    start = re.search(rf"\bdef\s+{re.escape(function.node.name)}\b", source)
    if start is None:
        return {}
    written = {line.strip() for line in (function.node.docstring or "").split("\n")}
    found: dict[str, tuple[int, int]] = {}
    first = source.count("\n", 0, start.start()) + 1
    for number, line in enumerate(source[start.start() :].split("\n"), first):
        if line.strip().removesuffix('"""').rstrip() in written and (
            entry := _SPHINX.match(line) or _OTHER.match(line)
        ):
            for name in re.finditer(r"\w+", entry[1]):
                found.setdefault(name[0], (number, entry.start(1) + name.start() + 1))
    return found
