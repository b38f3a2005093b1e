"""Splits a Google, NumPy or Sphinx docstring into its prose and its parameters' descriptions."""

import inspect
import re
import textwrap
from collections.abc import Collection
from typing import Literal, NamedTuple

_PARAMETER_TITLES = "(?:keyword |other )?(?:args|arguments|params|parameters)"
_GOOGLE_TITLE = re.compile(
    rf"({_PARAMETER_TITLES}|returns|yields|receives|raises|exceptions|attributes):", re.IGNORECASE
)
_NUMPY_TITLE = re.compile(
    rf"^({_PARAMETER_TITLES}|returns|yields|receives|raises|attributes) *\n *-{{3,}} *$",
    re.IGNORECASE | re.MULTILINE,
)
_SPHINX_FIELD = re.compile(r":(param|parameter|arg|argument|key|keyword|type|returns?|rtype|raises?)[ :]")
_NAME = r"[`*]{0,4}\w+[`*]{0,2}"
_BULLET = re.compile(r"[-*+\u2022] +")
# `x: text`, `x (int): text`, `x, y: text`, and the looser `x - text` and `x int: text`.
_GOOGLE_ITEM = re.compile(
    rf"(?P<names>{_NAME}(?:, ?{_NAME})*)(?: ?\(.*?\))?"
    r"(?: ?:(?!//)(?:\*\*(?= ))?|(?P<loose> (?:--?|\u2013|\u2014) | [^:]+:(?!//)))"
)


class Docstring(NamedTuple):
    prose: str
    parameters: dict[str, str]


def parse_docstring(text: str | None, names: Collection[str] = ()) -> Docstring:
    """The parameters' `names` tell an item from a wrapped line that looks like one."""
    lines = [line.rstrip() for line in inspect.cleandoc(encodable(text or "")).split("\n")]
    style: Literal["google", "numpy", "sphinx"]
    if _NUMPY_TITLE.search("\n".join(lines)):
        style, (prose, sections) = "numpy", _split_numpy(lines)
    elif any(_SPHINX_FIELD.match(line) for line in lines):
        style, (prose, sections) = "sphinx", _split_sphinx(lines)
    else:
        style, (prose, sections) = "google", _split_google(lines)
    if style == "google":
        described = _google_parameters(sections, names)
    else:
        described = _parameters("\n".join(sections), style) if sections else {}
    return Docstring(re.sub(r"\n{3,}", "\n\n", "\n".join(prose)).strip(), described)


def encodable(text: str) -> str:
    """`text` with any lone surrogate replaced, since those have no UTF-8 form."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _google_parameters(sections: list[str], known: Collection[str]) -> dict[str, str]:
    described: dict[str, str] = {}
    for section in sections:
        items: list[tuple[list[str], list[str]]] = []
        margin, bulleted = 0, bool(_BULLET.match(section.lstrip()))
        for line in section.split("\n"):
            text = line.lstrip()
            depth, bullet = len(line) - len(text), _BULLET.match(text)
            item = _GOOGLE_ITEM.match(text, bullet.end() if bullet else 0)
            names = re.findall(r"\w+", item["names"]) if item else []
            is_regular = item and not item["loose"] and bool(bullet) == bulleted
            if item and (depth <= margin or not items) and (is_regular or any(n in known for n in names)):
                margin = depth
                items.append((names, [text[item.end() :]]))
            elif items:
                items[-1][1].append(line)
        for names, (first, *more) in items:
            if whole := "\n".join([first, textwrap.dedent("\n".join(more))]).strip():
                described |= dict.fromkeys(names, whole)
    return described


def _parameters(sections: str, style: Literal["numpy", "sphinx"]) -> dict[str, str]:
    import griffe  # a twentieth of a second, which apps without such sections never pay

    parse = {"numpy": griffe.parse_numpy, "sphinx": griffe.parse_sphinx}[style]
    # The first line keeps griffe from removing the indentation of the rest.
    parsed = parse(griffe.Docstring(f"Summary.\n\n{sections}"), warnings=False)
    return {
        parameter.name.lstrip("*"): parameter.description.strip()
        for section in parsed
        if section.kind.value in ("parameters", "other parameters")
        for parameter in section.value
        if parameter.description.strip()
    }


# Sections are cut out here, not by griffe. It drops or rewrites prose that it takes for a section, such
# as `Examples:` or text after `:param:`, and it misses a section that has no blank line above it.


def _indented_block(lines: list[str], start: int) -> int:
    """Where the run of indented or blank lines from `start` ends, without its final blank lines."""
    end = start
    for index in range(start, len(lines)):
        if lines[index].startswith(" "):
            end = index + 1
        elif lines[index]:
            break
    return end


def _split_google(lines: list[str]) -> tuple[list[str], list[str]]:
    prose: list[str] = []
    sections: list[str] = []
    index, fenced = 0, False
    while index < len(lines):
        line = lines[index]
        index += 1
        fenced ^= line.lstrip().startswith("```")
        if fenced or not _GOOGLE_TITLE.fullmatch(line):
            prose.append(line)
            continue
        end = _indented_block(lines, index)
        # The items of a title on the first line have lost their indentation, and a list needs none.
        if end == index < len(lines) and (index == 1 or _BULLET.match(lines[index])):
            end = [*lines, ""].index("", index)
        if end == index:
            prose.append(line)
        elif re.match(_PARAMETER_TITLES, line, re.IGNORECASE):
            sections.append("\n".join(lines[index:end]))
        index = end
    return prose, sections


def _split_sphinx(lines: list[str]) -> tuple[list[str], list[str]]:
    prose: list[str] = []
    sections: list[str] = []
    index = 0
    while index < len(lines):
        if _SPHINX_FIELD.match(lines[index]):
            end = _indented_block(lines, index + 1)
            sections += lines[index:end]
            index = end
        else:
            prose.append(lines[index])
            index += 1
    return prose, sections


def _split_numpy(lines: list[str]) -> tuple[list[str], list[str]]:
    prose: list[str] = []
    sections: list[str] = []
    target = prose
    for index, line in enumerate(lines):
        following = lines[index + 1] if index + 1 < len(lines) else ""
        if line and re.fullmatch(r" *-{3,}", following):
            target = prose if not _NUMPY_TITLE.match(f"{line}\n{following}") else []
            if re.fullmatch(_PARAMETER_TITLES, line, re.IGNORECASE):
                target, line = sections, "Parameters"
        elif index and not lines[index - 1] and _is_sentence(line) and not following.startswith(" "):
            target = prose
        target.append(line)
    return prose, sections


def _is_sentence(line: str) -> bool:
    return not line.startswith(" ") and " " in line and not re.match(r"[\w*, ]+ :( |$)", line)
