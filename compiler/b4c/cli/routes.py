from typing import TYPE_CHECKING

import click

from . import options

if TYPE_CHECKING:
    from b4c import ir


@click.command("routes")
@options.as_json
@click.option("--mermaid", is_flag=True, help="Print the app as a Mermaid flowchart.")
@options.cwd
def command(as_json: bool, mermaid: bool, cwd: str) -> None:
    """List the app's routes and their tools."""
    from .compiled import Compiled
    from .terminal import printable, say, say_json

    if as_json and mermaid:
        raise click.UsageError("Give either --json or --mermaid.")
    compiled = Compiled(cwd, targets=None)
    compiled.report(as_json)
    routes = compiled.app.routes
    if as_json:
        env = [each._asdict() for each in compiled.app.env]
        say_json({"routes": [_described(route, compiled.app) for route in routes], "env": env})
        return
    if mermaid:
        from .mermaid import flowchart

        for line in flowchart(compiled.app):
            say(line)
        return
    width = max(len(route.key) for route in routes)
    for route in routes:
        say(f"{click.style(printable(route.key).ljust(width), bold=True)}  {printable(route.file)}")
        if schedule := route.schedule:
            cron, zone = (
                schedule.cron or "computed at start-up",
                schedule.timezone or "zone computed at start-up",
            )
            say(click.style(f"  schedule: {printable(' '.join(cron.split()))} ({zone})", dim=True))
        if route.entry.expose:
            protocols = ", ".join(route.entry.expose)
            say(click.style(f"  exposed: {route.exposed_name} ({protocols})", dim=True))
        if route.toolsets:
            names = ", ".join(printable(each.name) for each in route.toolsets)
            say(click.style(f"  toolsets: {names}", dim=True))
        if route.tools:
            say(click.style("  tools: " + ", ".join(tool.name for tool in route.tools), dim=True))


def _described(route: "ir.Route", app: "ir.App") -> dict[str, object]:
    import json

    features = {each.name for each in route.features} - {"toolsets", "mcp_command"}
    features |= {
        name for name, has in (("workspace", app.has_workspace), ("toolsets", route.toolsets)) if has
    }
    return {
        "id": route.id,
        "kind": route.entry.kind,
        "key": route.key,
        "file": route.file,
        "params": [param.name for param in route.params],
        "features": sorted(features),
        "schedule": route.schedule
        and {"cron": route.schedule.cron, "timezone": route.schedule.timezone, "file": route.schedule.file},
        "state": json.loads(route.state.schema.json) if route.state else None,
        "graph": route.entry.graph and route.entry.graph.to_json(),
        "tools": [
            {
                "name": tool.name,
                "description": tool.description,
                "file": tool.file,
                "parameters": json.loads(tool.parameters.json),
                "deferred": tool.parameters.deferred,
            }
            for tool in route.tools
        ],
    }
