"""Turns a dataset into cases, and says where a bad one is."""

import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from b4c.discovery.texts import JSON_HINT
from b4run.contract.hints import suggest

from .definition import Case, Dataset
from .waiting import settle

_FIELDS = [each.name for each in dataclasses.fields(Case)]
_BETWEEN_ITEMS = re.compile(r"[\s,]*")


class DatasetError(ValueError):
    """A dataset cannot be read. The message names the file and the line, or the case."""


def resolve_dataset(dataset: Dataset, base_dir: Path) -> list[Case]:
    if isinstance(dataset, str | PathLike):
        path = base_dir / dataset
        return [_case(row, f"{path}:{line}", path.parent) for line, row in _file_rows(path)]
    rows = settle(dataset()) if callable(dataset) else dataset
    if not isinstance(rows, Iterable) or isinstance(rows, str | Mapping):
        raise DatasetError(f"a dataset is a list of cases, not {type(rows).__name__}")
    return [_case(row, f"case {number}", base_dir) for number, row in enumerate(rows, 1)]


def _file_rows(path: Path) -> Iterator[tuple[int, Any]]:
    suffix = path.suffix.lower()
    if suffix not in (".json", ".jsonl", ".ndjson"):
        raise DatasetError(f"{path}: a dataset file ends in .json or .jsonl")
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise DatasetError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DatasetError(f"{path}:{line}: this is not UTF-8. Save the file as UTF-8.") from None
    if suffix == ".json":
        yield from _array_rows(path, text)
        return
    for line, row in enumerate(text.split("\n"), 1):  # splitlines() would also break at U+2028 in a string
        if row.strip():
            yield line, _parse(path, row, line)


def _array_rows(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    rows = _parse(path, text, 1)
    if not isinstance(rows, list):
        raise DatasetError(f"{path}:1: a .json dataset is an array of cases. For one a line, use .jsonl.")
    decoder, line, counted, end = json.JSONDecoder(), 1, 0, text.index("[") + 1
    for row in rows:  # a second pass, for the line on which each starts
        gap = _BETWEEN_ITEMS.match(text, end)
        assert gap
        line += text.count("\n", counted, gap.end())
        counted, end = gap.end(), decoder.raw_decode(text, gap.end())[1]
        yield line, row


def _parse(path: Path, text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"{path}:{first_line + error.lineno - 1}:{error.colno}"
        layout = "" if path.suffix.lower() == ".json" else " Put one whole case on each line."
        raise DatasetError(f"{place}: this is not JSON: {error.msg}. {JSON_HINT}{layout}") from None
    except (ValueError, RecursionError) as error:
        raise DatasetError(f"{path}:{first_line}: this cannot be read: {error}") from None


def _case(row: object, place: str, base_dir: Path) -> Case:
    from b4c.testing.models import as_fixtures

    try:
        case = row if isinstance(row, Case) else _from_mapping(row)
        if case.fixtures is None:
            return case
        return dataclasses.replace(case, fixtures=as_fixtures(case.fixtures, base_dir))
    except (TypeError, ValueError, OSError) as error:
        raise DatasetError(f"{place}: {error}") from None


def _from_mapping(row: object) -> Case:
    if not isinstance(row, Mapping):
        raise TypeError(f"a case is an object with an `input`, not {type(row).__name__}")
    fields = {str(key).strip().lower(): value for key, value in row.items()}
    if len(fields) < len(row):
        raise ValueError("two fields differ only in letter case or spaces")
    fields = {key: value for key, value in fields.items() if value is not None}
    extra = {key: value for key, value in row.items() if str(key).strip().lower() not in _FIELDS}
    if "input" not in fields:
        raise ValueError("the case has no `input`")
    for key in map(str, extra):
        # Columns such as `id` are kept, but a misspelt `expected` would silently change the scores.
        if hint := _misspelling(key):
            raise ValueError(f"a case has no field `{key}`. {hint} Data of your own goes in `metadata`.")
    if isinstance(fields.get("name"), int):
        fields["name"] = str(fields["name"])
    case = Case(**{key: value for key, value in fields.items() if key in _FIELDS})
    return dataclasses.replace(case, metadata={**extra, **case.metadata})


def _misspelling(key: str) -> str:
    return suggest(key, ("expected", "fixtures", "middleware"), " ").strip()
