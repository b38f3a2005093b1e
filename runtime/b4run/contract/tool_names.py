"""The name under which a model is offered a toolset's tool."""

import hashlib
import re

from .capabilities import TOOL_NAME

_LONGEST_STEM = 55  # with `_` and the digest, 64 characters


def offered_name(name: str) -> str:
    """The name itself, if providers take it.

    It depends on no other tool, so a stored call or grant never comes to mean another one when a server's
    list changes. The digest keeps `a.b`, `a/b` and `a_b` apart.
    """
    if TOOL_NAME.fullmatch(name):
        return name
    stem = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if not stem[:1].isalpha():
        stem = f"tool_{stem}"
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
    return f"{stem[:_LONGEST_STEM]}_{digest[:8]}"
