"""Reads a shell script with tree-sitter, in two ways: strictly for allow rules, and widely for deny rules.

The parser disagrees with bash in places, without reporting an error. So the strict reading accepts only a
few node types, reads each word again, and checks the text between nodes.
"""

import re
from collections.abc import Iterator

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from .words import Word, read_word

Command = tuple[Word, ...]

_BASH = Language(tree_sitter_bash.language())
_GROUPS = {"program", "list", "pipeline", "redirected_statement"}
_OPERATORS = {";", "&", "&&", "||", "|", "|&"}
_DECLARATIONS = {"declaration_command", "unset_command"}
_KEYWORDS = re.compile(
    r"if|then|elif|else|fi|case|esac|for|select|while|until|do|done|in|function|coproc|[!}\]]+"
)
_ASSIGNMENT = re.compile(r"\w+\+?=")
_NO_FILE = re.compile(r"[12]?>&[12]|(?:[12&]?>>?|<)[ \t]*/dev/null")
_MISREAD = re.compile(r"\\\n|\\\Z|[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")
_SUBSTITUTION = re.compile(r"(?<!\\)(?:`([^`]*)`|\$\(([^()]*)\))")
_HEREDOC_STATE = 800  # the scanner keeps open delimiters in a buffer of 1,024 bytes


def plain_commands(script: str) -> list[Command] | None:
    """Every command that bash would run, or None unless the script is just lists and pipelines of them."""
    root = _parse(script)
    if root.has_error or _MISREAD.search(script):
        return None
    commands: list[Command] = []
    end, in_command = 0, False
    for node in _pieces(root):
        gap, text = script[end : node.start_byte], script[node.start_byte : node.end_byte]
        end = node.end_byte
        if gap.strip(" \t\n"):
            return None
        in_command = in_command and "\n" not in gap
        if node.type in _OPERATORS and text == node.type:
            if script[end : end + 1] in (">", "&", "|", ";"):
                return None
            in_command = False
        elif node.type == "comment":
            if (in_command and not gap) or "\n" in text or script[end : end + 1] not in ("", "\n"):
                return None
        elif node.type == "file_redirect":
            if not (in_command and gap and _NO_FILE.fullmatch(text)):
                return None
        elif node.type == "command" and not in_command and (command := _plain(node, script)):
            commands.append(command)
            in_command = True
        else:
            return None
    return None if script[end:].strip(" \t\n") else commands


def _pieces(root: Node) -> Iterator[Node]:
    stack = [root]
    while stack:
        node = stack.pop()
        if node.type in _GROUPS:
            stack += reversed(node.children)
        else:
            yield node


def _plain(command: Node, script: str) -> Command | None:
    words: list[Word] = []
    end = command.start_byte
    for node in command.children:
        gap = script[end : node.start_byte]
        if gap.strip(" \t") or bool(gap) != bool(words):
            return None
        end = node.end_byte
        source = script[node.start_byte : end]
        word = read_word(source)
        if not source or source.startswith("#") or not word.harmless:
            return None
        words.append(word)
    if not words or end != command.end_byte:
        return None
    name = words[0]
    if not name.literal or _KEYWORDS.fullmatch(name.text) or _ASSIGNMENT.match(name.text):
        return None
    return tuple(words)


def visible_commands(script: str) -> tuple[list[Command], list[str]]:
    """The commands at any depth, and the scripts inside it that the parser leaves unread."""
    commands: list[Command] = []
    unread = [script.replace("\\\n", "")] if "\\\n" in script else []
    stack = [_parse(script)]
    if stack[0].has_error and "((" in script:  # where it is not arithmetic, bash reads two subshells
        unread.append(script.replace("((", "( ("))
    while stack:
        node = stack.pop()
        stack += node.children
        if node.type == "command" or node.type in _DECLARATIONS:
            commands += _lines(node, script)
        elif node.type == "expansion" or (node.type == "heredoc_body" and _expands(node, script)):
            found = _SUBSTITUTION.findall(script[node.start_byte : node.end_byte])
            unread += (old or new for old, new in found)
        elif node.type == "command_substitution" and script[node.start_byte] == "`":
            inner = script[node.start_byte + 1 : node.end_byte - 1]
            unread += [inner.replace("\\`", "`")] if "\\`" in inner else []
    return commands, unread


def _lines(command: Node, script: str) -> list[Command]:
    """The parser joins a line that starts with a backslash to the command before it."""
    nodes = [node for node in command.children if not node.type.endswith(("_redirect", "_assignment"))]
    nodes += _after_redirects(command)
    lines: list[list[str]] = [[]]
    end = nodes[0].start_byte if nodes else 0
    for node in nodes:
        gap, source = script[end : node.start_byte], script[node.start_byte : node.end_byte]
        if "\n" in gap.replace("\\\n", "") or source.startswith("\n"):
            lines.append([])
        if lines[-1] and not gap:
            lines[-1][-1] += source
        else:
            lines[-1].append(source.lstrip())
        end = node.end_byte
    return [tuple(map(read_word, line)) for line in lines if line]


def _after_redirects(command: Node) -> Iterator[Node]:
    """In `git >log push`, the parser takes `push` for a second destination."""
    node = command
    while node.next_sibling is None and node.parent and node.parent.type in ("list", "pipeline"):
        node = node.parent
    while (sibling := node.next_sibling) and sibling.type == "file_redirect":
        yield from sibling.children_by_field_name("destination")[1:]
        node = sibling


def _expands(body: Node, script: str) -> bool:
    starts = (node for node in (body.parent or body).children if node.type == "heredoc_start")
    return not any(re.search(r"""['"\\]""", script[node.start_byte : node.end_byte]) for node in starts)


def _parse(script: str) -> Node:
    # In ASCII, a node's offsets are also the script's, and the scanner's C code stays on known ground.
    source = re.sub(r"[^\x01-\x7f]", "_", script)
    if sum(len(line) + 8 for line in re.findall(r"<(?=<(.{0,800}))", source)) > _HEREDOC_STATE:
        source = source.replace("<<", "< ")
    return Parser(_BASH).parse(source.encode()).root_node
