"""Finds where English prose tells a model to use a tool."""

import itertools
import re
from collections.abc import Iterator
from typing import Literal

Reading = Literal["tool", "call", "maybe", "listed"]  # as in a `ToolMention`

_REACH = 160  # how far a sentence is followed in each direction
_CANDIDATE = re.compile(
    r"""(?<![\w`'"*./\\{<$@#=:-])(?P<open>[`'"*]{0,3})(?P<name>[A-Za-z][\w-]{0,63}+)"""
    r"""(?P<call>\([^()\n]{0,80}\))?(?P<close>[`'"*]{0,3}+)(?![\w`/=}>(\0]|\.\w)""",
    re.ASCII,
)
_FENCED = re.compile(r"```.*?```", re.DOTALL)
_SENTENCE_END = re.compile(r"[.!?;]\s|\n\s*(?:\n|[-*#]|\d+\.)")
_IDENTIFIER = re.compile(r"[a-z][a-z0-9]*(?:(?:_[a-z0-9]+)+|(?:[A-Z][a-z0-9]+)+)")
_ACTION = re.compile(
    r"(?:add|ask|book|calculate|cancel|check|create|delete|edit|fetch|find|generate|get|issue|list|load|look"
    r"|lookup|query|read|refund|remove|retrieve|run|save|schedule|search|send|set|submit|update|write)[_A-Z]"
)
_TOOL_AFTER = re.compile(r"\s+tool\b(?!-)", re.IGNORECASE)
_TOOL_BEFORE = re.compile(r"\b(?:(?:the|your|use|call)\s+tool|tool\s+(?:named|called))\s+$", re.IGNORECASE)
_CALL = re.compile(r"\b(?:call|calling|invoke|invoking)\s+(?:the\s+)?$", re.IGNORECASE)
_CALL_AS_NOUN = re.compile(r"\b(?:an?|the|api|each|this|that|we|they|i|phone|people|users)\s+call\s+$", re.I)
_USE = re.compile(r"\b(?:use|using|run|with|via|try)\s+(?:the\s+)?$", re.IGNORECASE)
_OTHER_THING = re.compile(
    r"\s+(?:field|key|argument|parameter|param|column|table|variable|value|flag|option|method|endpoint|api"
    r"|command|script|skill|subagent|agent|file|folder|format|status|tag|label|template|class|module)s?\b",
    re.IGNORECASE,
)
# A prompt may well say that a tool is forbidden, gone, or only sometimes there.
_DENIAL = re.compile(r"\b(?:never|not|no|cannot|without|avoid|instead of|rather than)\b|n['\u2019]t\b", re.I)
_ABSENCE = re.compile(
    r"\b(?:(?:un)?available|disabled|removed|deprecated|no longer|if you have|if present)\b", re.I
)
_ABOUT_CODE = re.compile(
    r"\b(?:python|javascript|typescript|sql|pandas|coding|programm\w+|(?:write|source) code)\b", re.I
)
_LIST_HEADING = re.compile(
    r"\btools\b[^\n:.]{0,30}:\**|^#+ [\w ]{0,20}\btools$|\bhave access to\b", re.I | re.M
)
_BULLET = re.compile(r"( *)(?:[-*]|\d+\.) +[`*]{0,3}(\w+)[`*]{0,3}(?:$|[:(]| [-\u2013\u2014(])")
_IN_LINE = re.compile(r",? (?:and |or )?`?(\w+)`?(?=,|\.(?!\w)|\n|$| and | or )")
_LONGEST_LIST = 4_000
_MOST_LISTS = 20
_NOT_NAMES = frozenset({"snake_case", "camelCase", "iPhone", "eBay"})


def tool_mentions(prompt: str) -> Iterator[tuple[str, int, Reading]]:
    """Each name with its offset. A NUL in `prompt` stands for text that is not known."""
    text = _FENCED.sub(lambda block: "\0" * len(block[0]), prompt)
    is_about_code = bool(_ABOUT_CODE.search(prompt))
    for found in _CANDIDATE.finditer(text):
        name, start, end = found["name"], found.start(), found.end()
        is_quoted, is_identifier = bool(found["open"] and found["close"]), bool(_IDENTIFIER.fullmatch(name))
        is_named_tool = bool(_TOOL_AFTER.match(text, end))
        if not (is_quoted or is_identifier or is_named_tool) or name in _NOT_NAMES:
            continue
        before = _SENTENCE_END.split(text[max(start - _REACH, 0) : start])[-1]
        after = _SENTENCE_END.split(text[end : end + _REACH])[0]
        clause = before.rpartition(",")[2]
        if before.endswith("\0") or _DENIAL.search(clause) or _ABSENCE.search(before + after):
            continue
        is_name = is_identifier or "`" in found["open"]
        is_called = _CALL.search(before) and not _CALL_AS_NOUN.search(before)
        reading: Reading
        if is_named_tool or _TOOL_BEFORE.search(before):
            reading = "maybe" if not is_name else "tool" if is_identifier else "call"
        elif _OTHER_THING.match(after):
            continue
        elif is_called or found["call"]:
            reading = "call" if is_identifier or (is_name and is_called) else "maybe"
        elif _USE.search(before):
            is_action = (
                is_identifier and _ACTION.match(name) and re.match(r"\s+(?:to|first|when|before)\b", after)
            )
            reading = "call" if is_action else "maybe"
        elif is_identifier and "`" in found["open"]:
            reading = "maybe"
        else:
            continue
        yield name, found.start("name"), "maybe" if reading == "call" and is_about_code else reading
    for heading in itertools.islice(_LIST_HEADING.finditer(text), _MOST_LISTS):
        sentence = _SENTENCE_END.split(text[max(heading.start() - _REACH, 0) : heading.end()])[-1]
        if not _DENIAL.search(sentence) and not _ABSENCE.search(sentence.lower().replace("available", "")):
            yield from ((name, offset, "listed") for name, offset in _listed(text, heading.end()))


def _listed(text: str, start: int) -> Iterator[tuple[str, int]]:
    """The names that follow a heading, in its line or as the outermost bullets below it."""
    end = start + _LONGEST_LIST
    while item := _IN_LINE.match(text, start, end):
        if _IDENTIFIER.fullmatch(item[1]):
            yield item[1], item.start(1)
        start = item.end()
    rest, *lines = text[start:end].split("\n")
    if rest.strip(": "):
        return
    offset, margin = start + len(rest) + 1, None
    for line in lines:
        if (item := _BULLET.match(line)) and margin in (None, len(item[1])):
            margin = len(item[1])
            if _IDENTIFIER.fullmatch(item[2]) and not _ABSENCE.search(line):
                yield item[2], offset + item.start(2)
        elif line.strip() and (margin is None or len(line) - len(line.lstrip()) <= margin):
            return
        offset += len(line) + 1
