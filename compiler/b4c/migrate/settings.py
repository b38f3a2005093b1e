"""Reads a `langgraph.json`, turns its settings into `Config`'s, and lists those that have no place there."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4c.errors import EnvironmentFault
from b4c.project import langgraph
from b4c_targets.requirements import INSTALL_WITH_OVERRIDES, OVERRIDES, requirement_files
from b4c_targets.target import load_target

_SECTIONS = ("auth", "http", "store", "checkpointer")
_SHAPES: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(
        (*_SECTIONS, "graphs", "http.cors", "store.index", "store.ttl", "checkpointer.ttl"), dict
    ),
    "dependencies": list,
    "env": (str, dict),
}
_HANDLED = (
    *(*_SECTIONS, "$schema", "graphs", "dependencies", "python_version", "auth.path"),
    *(
        "http.app",
        "http.cors",
        "http.enable_custom_route_auth",
        "store.index",
        "store.ttl",
        "checkpointer.ttl",
    ),
    *("api_version", "auth.disable_studio_auth"),  # these mean nothing without LangGraph's server
)
_CORS = {
    "allow_credentials": "credentials",
    "allow_methods": "methods",
    "allow_headers": "headers",
    "expose_headers": "expose_headers",
    "max_age": "max_age_seconds",
}
_IMAGE = "b4c writes its own `Dockerfile`. For a different image, build from one of your own."
_ADVICE = {
    "env": "`b4c dev` reads these values, but a bundle holds none. Set them on its host.",
    "checkpointer.path": "Threads are kept in the app's database. For another, set `Config(store=)`.",
    "encryption": "b4c does not encrypt what it stores. Encrypt the database or its disk.",
    "http.mount_prefix": "Mount `server:app` under that prefix in an ASGI app of your own.",
    "http.configurable_headers": "Read the headers in `src/middleware.py`, and pass them to `allow()`.",
    "ui": "b4c does not bundle JavaScript components.",
    "pip_config_file": "Give the index to the installer that builds the image.",
    **dict.fromkeys(("dockerfile_lines", "base_image", "image_distro", "pip_installer"), _IMAGE),
}


class Note(NamedTuple):
    """Something that the user should know about one setting or file."""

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
    flat = _flattened(settings)
    for key, kind in _SHAPES.items():
        if flat.get(key) and not isinstance(flat[key], kind):
            raise EnvironmentFault(
                f"`{key}` in {path} must be {'an array' if kind is list else 'an object'}."
            )
    return {key: value for key, value in settings.items() if value}


def server_options(settings: dict[str, Any], notes: list[Note]) -> dict[str, object]:
    """`Config(server=)`, as far as CORS and the lifetime of threads go."""
    flat, options = _flattened(settings), dict[str, object]()
    if cors := _cors(flat.get("http.cors") or {}, notes):
        options["cors"] = cors
    ttl = flat.get("checkpointer.ttl") or {}
    if (ttl.get("strategy") or "delete") != "delete":
        advice = "b4c's default lifetime deletes a whole thread, so none is set, and every checkpoint stays."
        notes.append(Note("checkpointer.ttl", advice))
    elif ttl.get("default_ttl"):
        options["thread_ttl_seconds"] = _seconds(ttl, "default_ttl", "checkpointer.ttl")
    return options


def item_ttl(settings: dict[str, Any]) -> dict[str, object]:
    """The `ttl` of `Config(graph_store=)`."""
    ttl = _flattened(settings).get("store.ttl") or {}
    names = {"default_ttl": "default_seconds", "sweep_interval_minutes": "sweep_interval_seconds"}
    options: dict[str, object] = {
        new: _seconds(ttl, old, "store.ttl") for old, new in names.items() if ttl.get(old)
    }
    if ttl.get("refresh_on_read") is not None:
        options["refresh_on_read"] = ttl["refresh_on_read"]
    return options


def left_behind(settings: dict[str, Any]) -> Iterator[Note]:
    for key, value in _flattened(settings).items():
        if value and key not in _HANDLED and not (key == "env" and isinstance(value, str)):
            yield Note(key, _ADVICE.get(key, "b4c has no such setting."))
    yield Note(
        "threads, store items, assistants and crons",
        "They are in the old server's database, which b4c does not read. "
        "New ones go to SQLite, or to Postgres if `B4_DATABASE_URL` is set.",
    )


def dependency_notes(app: ir.App) -> Iterator[Note]:
    """Where a bundle's `requirements.txt` does not install as the project does."""
    if app.project.left_out:
        advice = (
            "b4c takes the place of LangGraph's server, so a bundle has only what your code imports of it."
        )
        yield Note(", ".join(app.project.left_out), advice)
    if OVERRIDES in requirement_files(app, load_target("server").runtime):
        advice = "`requirements.txt` cannot hold them. The Dockerfile applies them. Without it, run "
        yield Note("override-dependencies", f"{advice}`{INSTALL_WITH_OVERRIDES}`.")


def _flattened(settings: dict[str, Any]) -> dict[str, Any]:
    sections = ((top, settings[top]) for top in _SECTIONS if isinstance(settings.get(top), dict))
    return settings | {f"{top}.{key}": value for top, section in sections for key, value in section.items()}


def _seconds(section: dict[str, Any], key: str, name: str) -> float:
    minutes = section[key]
    if type(minutes) not in (int, float) or not 0 < minutes < 1e8:
        raise EnvironmentFault(f"`{name}.{key}` must be a number of minutes above zero and below 1e8.")
    return int(minutes * 60) if minutes * 60 % 1 == 0 else float(minutes * 60)


def _cors(given: dict[str, Any], notes: list[Note]) -> dict[str, object]:
    if given.get("allow_origin_regex"):
        advice = "b4c takes no pattern. List each origin in the `cors` of `Config(server=)`."
        notes.append(Note("http.cors.allow_origin_regex", advice))
    if not (origins := given.get("allow_origins")):
        return {}
    cors = {"origins": origins} | {new: given[old] for old, new in _CORS.items() if given.get(old)}
    if origins == "*" or (isinstance(origins, list) and "*" in origins):
        cors["origins"] = "*"
        if cors.pop("credentials", False):
            advice = (
                "Any site could act as a signed-in visitor. List the origins, and then allow credentials."
            )
            notes.append(Note("http.cors.allow_credentials", advice))
    return cors
