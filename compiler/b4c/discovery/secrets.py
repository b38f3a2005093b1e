"""The files that may hold secrets, and so stay out of bundles: those that Git ignores, and private keys."""

import base64
import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from b4c import ir
from b4c.diagnostics import HIDDEN, Diagnostic
from b4run.contract.codes import Code

from .gitignore import GitIgnore, Ignored

_CODE = re.compile(r"\.(pyi?|pyd|so(\.\d+)*|dylib)\Z", re.IGNORECASE)  # Python, and compiled extensions
_WARNINGS_PER_RULE = 10
_AT_RUN_TIME = "to the server at run time, as a mounted file or a variable."
_CHUNK_BYTES = 1 << 20
_OVERLAP_BYTES = 16 * 1024

_BEGIN = rb"----[- ]BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?[- ]----"
# A line break, also as JSON, YAML, XML or source code would quote it.
_BREAK = rb"""(?:[\s"'+,#>]|\\+[nr]?|&#x?\w{1,2};){0,200}+"""
_HEADER = rb"(?:[A-Z][A-Za-z-]{2,20}: [^\r\n\\]{0,200}+" + _BREAK + rb"){0,5}"
_BASE64 = rb"(?:[A-Za-z0-9+/]|\\/){32}"
_SHORT_BODY = rb"(?=[A-Za-z+/=_-]{0,64}\d)[\w+/=-]{1,64}" + _BREAK + rb"-----END"

# Each starts with fixed text, which `re` finds quickly.
_ANYWHERE = (
    re.compile(_BEGIN + _BREAK + rb"(?:" + _HEADER + _BASE64 + rb"|" + _SHORT_BODY + rb")"),
    re.compile(rb"Private-Lines: \d+" + _BREAK + _BASE64),  # PuTTY
    re.compile(rb"AGE-SECRET-KEY-1[0-9A-Z]{58}"),
)
_WHOLE_FILE = re.compile(
    rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*+(?:"
    + (_BEGIN + rb"(?:[\r\n]|\w)|PuTTY-User-Key-File-\d: ")
    + (rb'|\{.{0,4096}?"private_key"\s*:\s*"' + _BEGIN + rb"(?:\\n)?\w)"),  # a service account
    re.DOTALL,
)
_ENCODED_PEM = re.compile(rb"LS0tLS1CRUdJTi[A-Za-z0-9+/]{106}")  # as in a kubeconfig or a Secret
_JWK = (re.compile(rb'"kty"\s*:\s*"(?:RSA|EC|OKP)"'), re.compile(rb'"d"\s*:\s*"[\w-]{40}'))
# DER: a sequence and a version, then how PKCS #8, PKCS #1, SEC 1 or a PKCS #12 with a key goes on.
_DER = re.compile(
    rb"\x30(?:[\x20-\x7f]|\x81.|\x82..)\x02\x01(?:\x00\x30.\x06|\x00\x02[\x81\x82]|\x01\x04[\x20\x30\x42]"
    rb"|\x03\x30.*\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01[\x01\x02])",
    re.DOTALL,
)


def named_env_files(config: ir.Config | None, langgraph: ir.LangGraphFile | None) -> set[str]:
    named = (config.env if config else None, json.loads(langgraph.json).get("env") if langgraph else None)
    return {posixpath.normpath(path) for path in named if isinstance(path, str)}


def is_code(path: str) -> bool:
    return bool(_CODE.search(path))


def file_holds_key(path: str) -> bool:

    with open(path, "rb") as file:
        return holds_private_key(file)


class Secrets:
    """Paths run from the app's root. `holds_key` is asked about a file that Git does not ignore."""

    def __init__(self, root: str, holds_key: Callable[[str], bool]) -> None:
        self._faults: list[Diagnostic] = []
        self._gitignore = GitIgnore(root, self._faults)
        self._holds_key = holds_key

    @property
    def ignore_files(self) -> set[str]:
        """The `.gitignore` files that the answers so far depend on, whether they exist or not."""
        return self._gitignore.consulted

    def is_secret(self, path: str) -> bool:
        return bool(self._ignored(path)) or self._is_key(path)

    def among(self, paths: Iterable[str], diagnostics: list[Diagnostic]) -> set[str]:
        """Those to leave out, with warnings."""
        found = set()
        by_rule: dict[tuple[str, int], list[tuple[str, Ignored]]] = defaultdict(list)
        for path in sorted(paths):
            if ignored := self._ignored(path):
                by_rule[ignored.file, ignored.line].append((path, ignored))
                found.add(path)
            elif self._is_key(path):
                diagnostics.append(key_left_out(path))
                found.add(path)
        diagnostics += self._faults
        for matches in by_rule.values():
            diagnostics += self._warnings(matches)
        return found

    def _ignored(self, path: str) -> Ignored | None:
        return None if is_code(path) else self._gitignore.find(path)

    def _is_key(self, path: str) -> bool:
        try:
            return (path.endswith(".py") or not is_code(path)) and self._holds_key(path)
        except OSError:
            return False  # reported when it is read for the bundle

    def _warnings(self, matches: list[tuple[str, Ignored]]) -> Iterator[Diagnostic]:
        path, (file, line, _) = matches[0]
        if len(matches) > _WARNINGS_PER_RULE:
            more = len(matches) - 1
            message = f"line {line} of `{file}` ignores this file and {more:,} more, so they are not bundled"
            yield _warning(path, message, f"To include them, remove that line. Give a secret {_AT_RUN_TIME}")
            return
        for path, ignored in matches:
            if self._is_key(path):  # no line would include it
                yield key_left_out(path)
                continue
            message = f"line {line} of `{file}` ignores this file, so it is not bundled"
            hint = f"To include it, add `{ignored.negation}` at the end of `{file}`."
            yield _warning(path, message, f"{hint} Give a secret {_AT_RUN_TIME}")


def key_left_out(path: str, what: str = "this file") -> Diagnostic:
    return _warning(path, f"{what} holds a private key, so it is not bundled", f"Give it {_AT_RUN_TIME}")


def _warning(path: str, message: str, hint: str) -> Diagnostic:
    return Diagnostic(Code.NO_EFFECT, message, path, hint, line=1, width=HIDDEN)


def holds_private_key(file: BinaryIO) -> bool:
    """Recognises a private key by its content. Text that only mentions a key's first line is not one."""
    chunk = file.read(_CHUNK_BYTES)
    text = chunk.replace(b"\0", b"")  # so that UTF-16 reads as ASCII
    if _DER.match(chunk) or _WHOLE_FILE.match(text):
        return True
    while not _has_key(text):
        if not (chunk := file.read(_CHUNK_BYTES)):
            return False
        text = text[-_OVERLAP_BYTES:] + chunk.replace(b"\0", b"")
    return True


def _has_key(text: bytes) -> bool:
    return (
        any(each.search(text) for each in _ANYWHERE)
        or all(each.search(text) for each in _JWK)
        or any(re.match(_BEGIN, base64.b64decode(each)) for each in _ENCODED_PEM.findall(text))
    )
