"""Fixture files, and the other forms that fixtures are given in."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from .fixture import Fixture, FixtureError, checked
from .scripts import Script

Fixtures: TypeAlias = Script | Sequence[Fixture | Script | Mapping[str, Any]] | str | Path | None


def as_fixtures(value: Fixtures, base_dir: str | Path | None = None) -> list[Fixture]:
    """A relative path starts at `base_dir`, or else at the working directory."""
    if value is None:
        return []
    if isinstance(value, Script):
        return value.build()
    if isinstance(value, str | os.PathLike):
        return load_fixtures(Path(base_dir or "", value))
    return _entries(value, "fixtures")


def load_fixtures(path: str | Path) -> list[Fixture]:
    try:
        data = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise FixtureError(f"{path}: the fixture file cannot be read: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise FixtureError(f"{path}:{error.lineno}:{error.colno}: not JSON: {error.msg}.") from None
    except (ValueError, RecursionError) as error:
        raise FixtureError(f"{path}: not JSON: {error}.") from None
    return _entries(data, str(path))


def write_fixtures(path: str | Path, fixtures: Fixtures) -> None:
    data = {"fixtures": [each.to_json() for each in as_fixtures(fixtures)]}
    text = json.dumps(data, indent=2, ensure_ascii=False) + "\n"
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    # A recording costs money, so a write that fails leaves the old one whole.
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        draft.write_bytes(text.encode(errors="backslashreplace"))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _entries(data: Any, where: str) -> list[Fixture]:
    entries = data.get("fixtures") if isinstance(data, Mapping) else data
    if not isinstance(entries, list | tuple):
        raise FixtureError(f'{where}: expected a list of fixtures, or {{"fixtures": [...]}}.')
    found: list[Fixture] = []
    for number, entry in enumerate(entries, 1):
        found += entry.build() if isinstance(entry, Script) else [checked(entry, f"{where}, entry {number}")]
    return found
