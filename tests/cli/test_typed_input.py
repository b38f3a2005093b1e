"""`.env` and standard input, as people save and type them."""

import io
import os
import threading

import pytest

from b4c import ir
from b4c.cli.run import _read_input
from b4c.errors import EnvironmentFault
from b4c.project.env_file import read_env_file


def read(folder, content=None):
    if content is not None:
        (folder / ".env").write_bytes(content.encode())
    return read_env_file(str(folder), ir.App(ir.Project(), (), (), ()), None)


@pytest.mark.parametrize(
    "content",
    [
        '\ufeffONE=é\r\n\r\nTWO="a\r\nb"\r\n',
        "# keys\nexport ONE = é  # why\nBARE\n\n  TWO='a\nb'\n\n\n",
        'ONE=old\rONE=é\rTWO="a\\nb"',
    ],
)
def test_an_env_file_is_read_in_any_usual_form(tmp_path, content):
    assert read(tmp_path, content) == {"ONE": "é", "TWO": "a\nb"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("B4_API_KEY: hunter2", "NAME=value"),
        ("set B4_API_KEY=hunter2", "NAME=value"),
        ('$env:B4_API_KEY="hunter2"', "NAME=value"),
        ('B4_API_KEY="hunter2";', "NAME=value"),
        ('B4_API_KEY="hunter2', "quote"),
        ("\ufeffB4_API_KEY=hunter2", "invisible"),  # two files joined
        ("B4_API_KEY=hunter2".encode("utf-16-le").decode(), "invisible"),  # appended by PowerShell
    ],
)
def test_a_line_that_would_be_lost_is_refused_by_number(tmp_path, line, cause):
    with pytest.raises(EnvironmentFault, match=rf"\.env:3: .*{cause}") as raised:
        read(tmp_path, f'ONE=1\r\n\r\n{line}\r\nTWO="2"\r\n')
    assert "hunter2" not in str(raised.value).removeprefix(str(tmp_path))


def test_the_shell_wins_inside_a_value_too(tmp_path, monkeypatch):
    monkeypatch.setenv("DB_HOST", "shell")
    assert read(tmp_path, "DB_HOST=file\nDB_URL=pg://${DB_HOST}/a") == {"DB_URL": "pg://shell/a"}


def test_a_folder_named_env_is_no_file(tmp_path):
    (tmp_path / ".env").mkdir()
    assert read(tmp_path) == {}


def test_an_env_file_may_be_a_pipe(tmp_path):
    os.mkfifo(tmp_path / ".env")
    threading.Thread(target=(tmp_path / ".env").write_text, args=["ONE=1"], daemon=True).start()
    assert read(tmp_path) == {"ONE": "1"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("text", "expected"), [('{"a":\r\n"é"}\r\n', '{"a": "\\u00e9"}'), ("\r\n", "")])
def test_standard_input_as_editors_save_it(monkeypatch, encoding, text, expected):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode(encoding))))
    assert _read_input() == expected


@pytest.mark.parametrize("typed", [b"{'a': 1}", b"{a: 1}", b'{"a": 1,}', b"hello", b"{}\n{}"])
def test_mistyped_json_is_shown_the_right_form(monkeypatch, typed):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(typed)))
    with pytest.raises(EnvironmentFault, match=r"not JSON: .* line \d column \d.*double quotes"):
        _read_input()


def test_a_value_that_the_locale_cannot_hold_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsencode", lambda text: text.encode("ascii"))
    with pytest.raises(EnvironmentFault, match="ascii, cannot hold TWO"):
        read(tmp_path, "ONE=a\nTWO=é\n")
