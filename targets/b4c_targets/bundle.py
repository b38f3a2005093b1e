"""What every bundle holds: the mirror of the app, the runtime, the manifest and its data."""

import json
from collections.abc import Collection

from b4c import ir
from b4c.names import is_within, parent

from .manifest import render_manifest
from .render import HEADER, json_file, render
from .runtime import calls_in_process, runtime_files
from .target import Files

# Without one, any installed package of the same name would win over the app's.
_PACKAGE_MARKER = f"# {HEADER}\n".encode()


def mirror_files(app: ir.App) -> Files:
    files: Files = dict.fromkeys((f"{package}/__init__.py" for package in app.packages), _PACKAGE_MARKER)
    files.update((file.bundled, file) for file in app.files)
    return files


def shared_files(app: ir.App, features: Collection[str]) -> Files:
    """`features` are those of the runtime that the target itself uses."""
    files = mirror_files(app)
    bundled = {file.path: file.bundled for file in app.files}
    route_module = render("templates/_route.py.jinja")
    files.update((f"{parent(bundled[route.file])}/_route.py", route_module) for route in app.routes)
    files.update(app.project.copied)
    files.update(runtime_files(app, features))
    files["b4_manifest.py"] = render_manifest(app, bundled, calls_in_process(app, features))
    files["b4_schemas.json"] = _schemas(app)
    sources = (
        (path, source)
        for source, path in bundled.items()
        if path.endswith(".py") or any(is_within(source, each) for each in app.places.data_files)
    )
    files["b4_sources.json"] = json_file(
        ir.json_object((path, json.dumps(source)) for path, source in sources)
    )
    return files


def _schemas(app: ir.App) -> bytes:
    tools = {tool.file: tool for route in app.routes for tool in route.tools}
    entries = (
        (
            file,
            ir.json_object(
                [
                    ("description", json.dumps(tool.description)),
                    ("parameters", tool.parameters.json),
                    ("deferred", "true" if tool.parameters.deferred else "false"),
                ]
            ),
        )
        for file, tool in sorted(tools.items())
    )
    inputs = ((route.file, route.exposed_input) for route in app.routes if route.exposed_input)
    return json_file(ir.json_object([*entries, *inputs]))
