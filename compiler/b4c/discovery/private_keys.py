"""Recognises a private key by its content. Text that only mentions a key's first line is not one."""

import base64
import re
from typing import BinaryIO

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


def holds_private_key(file: BinaryIO) -> bool:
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
