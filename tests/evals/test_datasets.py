"""Datasets as people save them, and the names that their cases get."""

import json
from pathlib import Path

import pytest

from b4c.evals import Case, DatasetError
from b4c.evals.datasets import resolve_dataset
from b4c.evals.names import case_names, recording_paths
from b4c.testing import script
from b4c.testing.models import write_fixtures


def read(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return resolve_dataset(name, folder)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"input": "é\u2028x", "expected": 0}\n{"input": "b"}'),
        (
            "a.JSONL",
            '\ufeff{"Input": "é\u2028x", "EXPECTED ": 0}\r\n \r\n{"input": "b", "name": null}\r\n\r\n',
        ),
        ("a.ndjson", '{"input": "é\u2028x", "expected": 0}\r{"input": "b"}\r'),
        ("a.json", '\ufeff\r\n[{"input": "é\u2028x", "expected": 0},\r\n {"input": "b", "metadata": null}]'),
    ],
)
def test_files(tmp_path, name, content):
    assert read(tmp_path, name, content) == [Case("é\u2028x", expected=0), Case("b")]


def test_other_columns_become_metadata(tmp_path):
    cases = read(tmp_path, "a.jsonl", '{"input": "a", "name": 7, "Id": 3, "metadata": {"k": 1}}')
    assert cases == [Case("a", name="7", metadata={"Id": 3, "k": 1})]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"input": "a"}\n\n{"input": }', r"a.jsonl:3:11: this is not JSON"),
        ("a.jsonl", '{"input": "a"}\n"b"', r"a.jsonl:2: a case is an object"),
        ("a.jsonl", '{"input": "a", "expcted": 1}', r"a.jsonl:1: .*Did you mean `expected`"),
        ("a.jsonl", '{"input": "a", "Input": "b"}', r"a.jsonl:1: two fields differ only"),
        ("a.jsonl", '{"input": "a", "fixtures": "gone.json"}', r"a.jsonl:1: .*gone.json"),
        ("a.jsonl", b'{"input": "a"}\n{"input": "\xe9"}', r"a.jsonl:2: this is not UTF-8"),
        ("a.json", '[\n{"input":\n"a"},\n\n{"expected": 1}]', r"a.json:5: the case has no `input`"),
        ("a.json", '[\n{"input": "a"}\n{}]', r"a.json:3:1: this is not JSON"),
        ("a.json", '{"input": "a"}', r"a.json:1: a .json dataset is an array"),
        ("a.csv", "input", r"a.csv: a dataset file ends in .json or .jsonl"),
    ],
)
def test_a_bad_file_is_named_with_its_line(tmp_path, name, content, message):
    with pytest.raises(DatasetError, match=message):
        read(tmp_path, name, content)


def test_functions(tmp_path):
    async def later():
        return [{"input": "a"}]

    def generated():
        yield Case("a")

    assert resolve_dataset(later, tmp_path) == resolve_dataset(generated, tmp_path) == [Case("a")]
    with pytest.raises(DatasetError, match="not NoneType"):
        resolve_dataset(lambda: None, tmp_path)


def test_a_fixture_path_is_relative_to_the_dataset(tmp_path):
    fixtures = script().user("a").replies("b").build()
    (tmp_path / "data").mkdir()
    write_fixtures(tmp_path / "data/one.json", fixtures)
    (case,) = read(tmp_path, "data/a.json", json.dumps([{"input": "a", "fixtures": "one.json"}]))
    assert case.fixtures == fixtures


def test_recordings_have_safe_distinct_and_stable_names():
    names = ["a b", "a/b", "A B", "../../a b", "日本", "中国", "x" * 400, "\ud800", "a b"]
    cases = [Case("hi", name=name) for name in names]
    paths = recording_paths(Path("evals/q_eval.py"), cases)
    assert len({path.name.lower() for path in paths}) == len(cases)
    assert all(path.parent == Path("evals") and path.name.isascii() and len(path.name) < 99 for path in paths)
    assert paths[0].match("q.a-b-????????.fixtures.json")
    assert recording_paths(Path("evals/q_eval.py"), cases[1:3]) == paths[1:3]


def test_repeated_names_are_numbered():
    cases = [Case("a"), Case("a (2)"), Case("a"), Case({"n": 1})]
    assert case_names(cases) == ["a", "a (2)", "a (3)", '{"n": 1}']
