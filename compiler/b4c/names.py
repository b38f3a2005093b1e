"""How an app's paths become names in a bundle. Every such rule lives here."""

import keyword
import re
import unicodedata
from functools import cache

SOURCE_ROOT = "src"
TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


def is_importable(name: str) -> bool:
    # Python normalises the names in an import statement, and then looks for exactly those on disk.
    return name.isidentifier() and not keyword.iskeyword(name) and unicodedata.is_normalized("NFKC", name)


@cache
def identifier(name: str) -> str:
    """`name` if an import statement can spell it. Else `[id]` is `_id_`, and `class` is `class_`."""
    if is_importable(name):
        return name
    spelled = "".join(c if f"_{c}".isidentifier() else "_" for c in unicodedata.normalize("NFKC", name))
    if keyword.iskeyword(spelled):
        return spelled + "_"
    return spelled if spelled.isidentifier() else "_" + spelled
