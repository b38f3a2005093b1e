"""Keeps LangGraph's own server out of a bundle. Projects list it for `langgraph dev`."""

import re
from collections.abc import Collection

from b4c import ir
from b4c.checks.start.closure import Closure, known_packages
from b4c_targets.requirements import GRAPH_RUNTIME
from b4run.contract.package_names import required_name

SERVER_PACKAGES = ("langgraph-api", "langgraph-cli", "langgraph-runtime-inmem")


def without_server(project: ir.Project, imported: Collection[str], is_moved: bool) -> ir.Project:
    """Drops the server's packages that the code does not import, and adds what it imports through them.

    `is_moved` means that the app has a `langgraph.json`. The server was installed then, listed or not.
    """
    names = {line: required_name(line) for line in project.dependencies}
    listed = [line for line, name in names.items() if name in SERVER_PACKAGES]
    if not (listed or is_moved):
        return project
    copied = b"\n".join(content for path, content in project.copied if path.endswith(".py"))
    imported = {*imported, *map(bytes.decode, re.findall(rb"(?m)^[ \t]*(?:from|import) (\w+)", copied))}

    def is_imported(name: str) -> bool:
        known = known_packages().get(name)
        return not imported.isdisjoint(known.modules if known else [name.replace("-", "_")])

    kept = tuple(line for line in names if line not in listed or is_imported(names[line]))
    rest = project._replace(dependencies=kept)
    installed = Closure(rest, GRAPH_RUNTIME, ()).names
    server = Closure(
        project._replace(dependencies=tuple(listed)), ["langgraph-cli[inmem]"] * is_moved, ()
    ).names
    # An import of the server itself brings it back only if the project lists a package that installs it.
    server -= set() if listed else set(SERVER_PACKAGES)
    added = sorted(filter(is_imported, server - installed))
    left_out = {names[line] for line in listed if line not in kept}
    return rest._replace(
        dependencies=(*kept, *added),
        declared=project.declared - left_out | set(added),
        left_out=tuple(sorted(left_out)),
    )
