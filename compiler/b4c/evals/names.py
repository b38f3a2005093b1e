"""What cases are called, in reports and in the names of their recordings."""

import hashlib
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic_core import to_jsonable_python

from .definition import Case

_LONGEST = 60


def case_names(cases: Sequence[Case]) -> list[str]:
    """A case's own name, or else the start of its input. Repeats are numbered."""
    names = (case.name or " ".join(_input_text(case).split())[:_LONGEST] or "(empty)" for case in cases)
    return _numbered(names, "{} ({})")


def recording_paths(eval_file: Path, cases: Sequence[Case]) -> list[Path]:
    """A path depends on its own case alone, so that adding or moving cases keeps the recordings theirs."""
    stems = _numbered((_stem(case) for case in cases), "{}.{}")
    prefix = eval_file.stem.removesuffix("_eval")
    return [eval_file.with_name(f"{prefix}.{stem}.fixtures.json") for stem in stems]


def _stem(case: Case) -> str:
    text = _input_text(case)
    plain = unicodedata.normalize("NFKD", case.name or text).encode("ascii", "ignore").decode().lower()
    slug = "-".join(re.findall("[a-z0-9]+", plain))[:_LONGEST].rstrip("-") or "case"
    digest = hashlib.sha256(json.dumps([case.name, text]).encode()).hexdigest()[:8]
    return f"{slug}-{digest}"


def _input_text(case: Case) -> str:
    if isinstance(case.input, str):
        return case.input
    return json.dumps(case.input, ensure_ascii=False, skipkeys=True, default=_plain)


def _plain(value: object) -> object:
    if isinstance(value, set | frozenset):  # its order differs between processes
        return sorted(map(str, value))
    return to_jsonable_python(value, fallback=lambda each: type(each).__name__)


def _numbered(names: Iterable[str], form: str) -> list[str]:
    repeats: Counter[str] = Counter()
    taken: dict[str, None] = {}
    for name in names:
        distinct = name
        while distinct in taken:
            repeats[name] += 1
            distinct = form.format(name, repeats[name] + 1)
        taken[distinct] = None
    return list(taken)
