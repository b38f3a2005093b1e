"""What every bundle holds: the mirror of the app, the runtime, the manifest and its data."""

import io
from collections.abc import Collection
from json.encoder import encode_basestring_ascii as quoted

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
    data = app.places.data_files
    sources = [
        (path, quoted(source))
        for source, path in bundled.items()
        if path.endswith(".py") or any(is_within(source, each) for each in data)
    ]
    files["b4_sources.json"] = json_file(ir.json_object(sources))
    return files


def _schemas(app: ir.App) -> bytes:
    """Laid out as `ir.json_object` would, but without copying megabytes for each level."""
    tools = {tool.file: tool for route in app.routes for tool in route.tools}
    document = io.BytesIO()
    document.write(b"{\n")
    for file in sorted(tools):
        tool = tools[file]
        parameters = tool.parameters.json.replace("\n", "\n    ")
        text = (
            f'  {quoted(file)}: {{\n    "description": {quoted(tool.description)},\n'
            f'    "parameters": {parameters},\n'
            f'    "deferred": {"true" if tool.parameters.deferred else "false"}\n  }},'
        )
        document.write(json_file(text))
    for route in app.routes:
        if schema := route.exposed_input:
            document.write(json_file(f"  {quoted(route.file)}: " + schema.replace("\n", "\n  ") + ","))
    if document.seek(-2, io.SEEK_CUR) == 0:  # back over the last comma
        return b"{}\n"
    document.write(b"\n}\n")
    return document.getvalue()
