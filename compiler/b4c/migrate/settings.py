"""Reads a `langgraph.json`, and says which of its settings b4c has no place for."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from b4c.diagnostics import Diagnostic
from b4c.errors import EnvironmentFault
from b4c.project import langgraph

_SHAPES = {"graphs": dict, "dependencies": list, "http": dict, "store": dict, "env": (str, dict)}
_HANDLED = ("$schema", "graphs", "dependencies", "python_version", "auth", "http", "http.app", "store")
_IMAGE = "b4c writes its own `Dockerfile`. For a different image, build from one of your own."
_ADVICE = {
    "env": "Values are never copied. Set them in `.env` for `b4c dev`, and on the host for a bundle.",
    "store.index": "The store that graphs get has no semantic search. Compile the graph with one that has.",
    "store.ttl": "The store that graphs get has no default lifetime for its items.",
    "checkpointer": "Threads are kept in the app's database: SQLite, or Postgres with `DATABASE_URL`.",
    "encryption": "b4c does not encrypt what it stores. Encrypt the database or its disk.",
    "http.cors": 'Set `Config(server={"cors": ...})`.',
    "http.mount_prefix": "Mount `server:app` under that prefix in an ASGI app of your own.",
    "http.configurable_headers": "Read the headers in `src/middleware.py`, and pass them to `allow()`.",
    "ui": "b4c does not bundle JavaScript components.",
    "pip_config_file": "Give the index to the installer that builds the image.",
    **dict.fromkeys(("dockerfile_lines", "base_image", "image_distro", "pip_installer"), _IMAGE),
}


class Note(NamedTuple):
    """Something that was not carried over."""

    what: str
    advice: str


def read_settings(path: str) -> dict[str, Any]:
    if not os.path.isfile(path):
        raise EnvironmentFault(f"there is no file {path}. Give the path of the project's langgraph.json.")
    settings = langgraph.read_settings(*os.path.split(path))
    if isinstance(settings, Diagnostic):
        place = f"{path}:{settings.line}" if settings.line else path
        raise EnvironmentFault(f"{place}: {settings.message}. {settings.hint}")
    if not settings.get("graphs"):
        raise EnvironmentFault(f"{path} lists no `graphs`.")
    for key, kind in _SHAPES.items():
        if settings.get(key) and not isinstance(settings[key], kind):  # type: ignore[arg-type]
            raise EnvironmentFault(
                f"`{key}` in {path} must be {'an array' if kind is list else 'an object'}."
            )
    return {key: value for key, value in settings.items() if value}


def left_behind(settings: dict[str, Any]) -> Iterator[Note]:
    nested = {
        f"{top}.{key}": value for top in ("http", "store") for key, value in settings.get(top, {}).items()
    }
    for key, value in (settings | nested).items():
        if value and key not in _HANDLED and not (key == "env" and isinstance(value, str)):
            yield Note(key, _ADVICE.get(key, "b4c has no such setting."))
    yield Note(
        "threads, store items, assistants and crons",
        "They are in the old server's database, which b4c does not read.",
    )
