"""The files of a server bundle."""

import re

from b4c import ir

from ..bundle import shared_files
from ..render import render
from ..requirements import (
    DEBIAN_EXTRAS,
    GRAPH_RUNTIME,
    HTTP_RUNTIME,
    OVERRIDES,
    POSTGRES_RUNTIME,
    SERVER_RUNTIME,
    requirement_files,
)
from ..target import Files, Limits, Target
from .openapi import render_openapi

_RUNTIME = GRAPH_RUNTIME | HTTP_RUNTIME | POSTGRES_RUNTIME | SERVER_RUNTIME
_GIT_SCHEME = re.compile(rb"@\s*git\+(\w+):", re.IGNORECASE)


def emit(app: ir.App) -> Files:
    requirements = requirement_files(app, _RUNTIME)
    text = b"".join(each for each in requirements.values() if isinstance(each, bytes))
    schemes = {each.lower() for each in _GIT_SCHEME.findall(text)}
    uses_ssh = b"ssh" in schemes
    return {
        **shared_files(app, ["server"]),
        **requirements,
        "server.py": render("server/templates/server.py.jinja", has_mcp=app.exposes("mcp")),
        "openapi.json": render_openapi(app),
        ".dockerignore": render("server/templates/dockerignore.jinja"),
        "Dockerfile": render(
            "server/templates/Dockerfile.jinja",
            python=app.project.python,
            requirements=list(requirements),
            overrides=OVERRIDES if OVERRIDES in requirements else None,
            programs=[name for name in DEBIAN_EXTRAS if name in app.extras],
            git_packages=["git", "openssh-client"] if uses_ssh else ["git"] if schemes else [],
            uses_ssh=uses_ssh,
        ),
    }


TARGET = Target(emit, _RUNTIME, lambda app: Limits())
