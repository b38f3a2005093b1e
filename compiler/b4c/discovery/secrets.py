"""Files that hold secrets under names that do not say so."""

import json
import posixpath
import re
from collections.abc import Iterable

from b4c import ir
from b4c.diagnostics import HIDDEN, Diagnostic
from b4run.contract.codes import Code

_MAY_BE_A_KEY = re.compile(r".*(\.(pem|key|p8|json)|/id_\w+)", re.IGNORECASE | re.DOTALL)
_KEY_HEADER = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY-----")
_READ_BYTES = 16 * 1024


def find_secrets(
    root: str,
    paths: Iterable[str],
    config: ir.Config | None,
    langgraph: ir.LangGraphFile | None,
    diagnostics: list[Diagnostic],
) -> set[str]:
    """The environment files that the app names, and private keys."""
    named = (config.env if config else None, json.loads(langgraph.json).get("env") if langgraph else None)
    secrets = {posixpath.normpath(path) for path in named if isinstance(path, str)}
    for path in filter(_MAY_BE_A_KEY.fullmatch, paths):
        if _holds_a_key(f"{root}/{path}"):
            secrets.add(path)
            hint = "Give it to the server at run time, as a mounted file or a variable."
            message = "this file holds a private key, so it is not bundled"
            diagnostics.append(Diagnostic(Code.NO_EFFECT, message, path, hint, line=1, width=HIDDEN))
    return secrets


def _holds_a_key(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return bool(_KEY_HEADER.search(file.read(_READ_BYTES)))
    except OSError:
        return False  # reported when it is read for the bundle
