"""The environment variables that the app reads, and whether `.env.example` lists those that it needs."""

import codecs
import os
import re
from collections.abc import Iterator

from b4c import ir
from b4c.analysis.report import VariableUse
from b4c.diagnostics import Diagnostic
from b4c.names import ENV_EXAMPLE
from b4run.contract.codes import Code
from b4run.contract.hints import closest
from b4run.contract.providers import PROVIDERS

from .loading import Loading

_LARGEST = 1 << 20
_MOST_COMPARED = 10_000  # pairs of names, for hints
# A name that is commented out is listed too: that is how people show an optional one.
_LISTED = r"(?m)^[ \t#]*+(?:(?:export|set)[ \t]++)?['\"]?([A-Za-z_][\w.-]*+)['\"]?[ \t]*+(?:[=:#]|$)"
_SET_ELSEWHERE = (
    r"B4_\w+|PATH|HOME|USER|PWD|LANG|TZ|TMPDIR|HOSTNAME|HOST|PORT|AWS_(DEFAULT_)?REGION|AWS_ACCESS_KEY_ID"
    r"|AWS_SECRET_ACCESS_KEY|AZURE_OPENAI_ENDPOINT|OPENAI_API_VERSION|OLLAMA_HOST"
    rf"|({'|'.join(PROVIDERS).upper()})_(BASE_URL|API_BASE)"
)


def variables_read(loading: Loading) -> tuple[ir.Variable, ...]:
    """Each once, at the first place that needs it, or else at the first that reads it."""
    found: dict[str, ir.Variable] = {}
    for use, is_needed in sorted(_reads(loading), key=lambda pair: (not pair[1], pair[0].place)):
        found.setdefault(use.name, ir.Variable(use.name, is_needed, use.place.file, use.place.line))
    return tuple(sorted(found.values()))


def check_variables(root: str, loading: Loading) -> Iterator[Diagnostic]:
    """An app with no `.env.example` keeps its list somewhere else, so nothing is said."""
    needed = {(use.name, use.place.file): use for use, is_needed in reversed(_reads(loading)) if is_needed}
    if not needed or (listed := _listed(f"{root}/{ENV_EXAMPLE}")) is None:
        return
    keys = {name for provider in PROVIDERS.values() for name in provider.key_variables}
    unread = listed - {name for name, _ in needed} - keys
    for use in needed.values():
        if use.name not in listed and use.name not in keys and not re.fullmatch(_SET_ELSEWHERE, use.name):
            meant = closest(use.name, unread) if len(needed) * len(unread) < _MOST_COMPARED else None
            add = f"dd `{use.name}=` to `{ENV_EXAMPLE}`, or read it with a default."
            hint = f"Did you mean `{meant}`? If not, a{add}" if meant else f"A{add}"
            message = f"the app needs the variable `{use.name}`, which `{ENV_EXAMPLE}` does not list"
            yield use.place.diagnostic(Code.UNLISTED_VARIABLE, message, hint)


def _reads(loading: Loading) -> list[tuple[VariableUse, bool]]:
    uses = [each for each in loading.facts(VariableUse) if each.place.file in loading.used]
    given = {each.name for each in uses if each.kind == "sets"}
    return [(each, each.kind == "needs" and each.name not in given) for each in uses if each.kind != "sets"]


def _listed(path: str) -> set[str] | None:
    if not os.path.isfile(path) or os.path.basename(os.path.realpath(path)) == ".env":
        return None
    try:
        with open(path, "rb") as file:
            content = file.read(_LARGEST)
    except OSError:
        return None
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell writes it
    text = content.decode("utf-16" if is_wide else "utf-8-sig", "replace")
    return set(re.findall(_LISTED, "\n".join(line.strip() for line in text.splitlines())))
