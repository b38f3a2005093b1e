"""The front matter of a `SKILL.md`: YAML, in which a one-line value may also be plain text."""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import yaml

_MAX_DEPTH = 20
_MAX_LENGTH = 32 * 1024
_PAIR = re.compile(r"([\w-]+)[ \t]*:[ \t]*(.*)")
_QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*"|'(?:[^']|'')*')(\s+#.*)?""")
# A block scalar's header, an anchor or an alias.
_YAML_ONLY = re.compile(r"[|>][-+\d]{0,2}(\s+#.*)?|&[\w-]+(\s.*)?|\*[\w-]+")
_NOTHING = ("", "~", "null", "Null", "NULL")


class FrontMatterField(NamedTuple):
    text: str | None  # None for a list or a mapping
    line: int


class FrontMatter(NamedTuple):
    fields: dict[str, FrontMatterField]  # by key, in lower case
    line: int
    body: str


class Malformed(Exception):
    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.message, self.line = message, line


def parse_front_matter(text: str) -> FrontMatter:
    lines = text.split("\n")
    start = next((index for index, line in enumerate(lines) if line.strip()), 0)
    if lines[start].strip() != "---":
        raise Malformed("this file does not start with front matter", start + 1)
    ends = (index for index in range(start + 1, len(lines)) if lines[index].rstrip() in ("---", "..."))
    if (end := next(ends, None)) is None:
        raise Malformed("the front matter has no closing `---`", start + 1)
    inside, first = lines[start + 1 : end], start + 2
    if sum(map(len, inside)) > _MAX_LENGTH:
        raise Malformed(f"the front matter is longer than {_MAX_LENGTH // 1024} KiB", start + 1)
    source = "\n".join(_as_yaml(inside)) + "\n"
    try:
        fields = _fields(source, first)
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark or error.problem_mark
        line = min(first + mark.line, end) if mark else first
        raise Malformed(f"the front matter is not valid YAML: {error.problem}", line) from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        line = first + source.count("\n", 0, getattr(error, "position", 0))
        raise Malformed("the front matter has a character that YAML does not allow", line) from None
    return FrontMatter(fields, start + 1, "\n".join(lines[end + 1 :]).lstrip("\n").rstrip())


def _as_yaml(lines: list[str]) -> Iterator[str]:
    """Quotes each plain value, so that a colon or a `#` in it is text. Lines keep their numbers."""
    index = 0
    while index < len(lines):
        end = index + 1
        while end < len(lines) and lines[end][:1] in ("", " ", "\t"):
            end += 1
        pair, more = _PAIR.fullmatch(lines[index].rstrip()), lines[index + 1 : end]
        if pair and _is_plain(pair[1], pair[2], any(map(str.strip, more))):
            rest = ("" if line.lstrip().startswith("#") else line for line in more)
            value = "\n".join([pair[2], *rest]).rstrip()
            yield f"{pair[1]}: '" + value.replace("'", "''") + "'" + "\n" * (len(more) - value.count("\n"))
        else:
            yield from (f"{pair[1]}: {pair[2]}" if pair else lines[index], *more)
        index = end


def _is_plain(key: str, value: str, continues: bool) -> bool:
    if value in _NOTHING or _QUOTED.fullmatch(value) or _YAML_ONLY.fullmatch(value):
        return False
    if value[0] in "\"'":
        return not continues and value[0] in value[1:]
    if value[0] in "[{":  # `[Beta] Refunds` is text, and `[a, b]` is not
        return not continues and 0 in accumulate((c in "[{") - (c in "]}") for c in value[:-1])
    if value[0] == "#":
        return not continues and value[1:2] not in ("", " ")
    return key.lower() != "name" or " #" not in value


def _fields(source: str, first: int) -> dict[str, FrontMatterField]:
    """Reads events and builds no values, so no alias is expanded and no tag is obeyed."""
    fields: dict[str, FrontMatterField] = {}
    anchors: dict[str | None, str] = {}
    key: FrontMatterField | None = None
    depth = 0
    for event in yaml.parse(source, yaml.SafeLoader):
        line = first + (event.start_mark.line if event.start_mark else 0)
        text = None
        if isinstance(event, yaml.ScalarEvent):
            text = anchors[event.anchor] = "" if not event.style and event.value in _NOTHING else event.value
        elif isinstance(event, yaml.AliasEvent):
            text = anchors.get(event.anchor)
        if isinstance(event, yaml.NodeEvent):
            if depth == 0 and not isinstance(event, yaml.MappingStartEvent):
                raise Malformed("the front matter is not made of `key: value` lines", line)
            if depth == 1 and key is None:
                key = FrontMatterField(text and text.strip().lower(), line)
                if key.text and key.text in fields:
                    raise Malformed(f"the front matter has {text!r} twice", line)
            elif depth == 1 and key:
                fields[key.text or ""], key = FrontMatterField(text, key.line), None
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_DEPTH:
            raise Malformed("the front matter is nested too deeply", line)
    return fields
