"""What the `auth` of `langgraph.json` must have handlers for. LangGraph allows whatever has none."""

from collections.abc import Collection

Handler = tuple[str, str]  # a resource and an action, either of which may be "*"

ACTIONS = {
    "threads": ("create", "create_run", "read", "search", "update", "delete"),
    "store": ("put", "get", "search", "list_namespaces", "delete"),
}
HINT = (
    "Add a handler for each, or refuse all that has none: put `@auth.on` above "
    "`async def refuse(ctx, value): return False`. `b4c docs langgraph` has a whole example."
)


def find_handler(handlers: Collection[Handler], resource: str, action: str) -> Handler | None:
    """The most specific of them, which is the only one that LangGraph asks."""
    keys = ((resource, action), (resource, "*"), ("*", action), ("*", "*"))
    return next((key for key in keys if key in handlers), None)


def unguarded(handlers: Collection[Handler]) -> str | None:
    """A message that names what every user could do to the others' data, if there is any such thing."""
    found = []
    for resource, actions in ACTIONS.items():
        missing = [
            f"`{resource}.{action}`" for action in actions if not find_handler(handlers, resource, action)
        ]
        found += [f"`{resource}`"] if len(missing) == len(actions) else missing
    if not found:
        return None
    return f"`auth` has no handler for {', '.join(found)}, which LangGraph leaves open to all who sign in"
