"""Which tools a route can reach, itself or through subagents, and what guards each."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from b4c import ir
from b4c.analysis.declarations import Computed
from b4run.contract.capabilities import TASK, built_in_tools, offered_tools
from b4run.contract.delegation import MAX_DEPTH

from .changes import Change, listed, not_comparable
from .snapshot import Snapshot, option_place, part


class Scope(NamedTuple):
    """An agent's `tools` option."""

    allow: set[str]
    deny: set[str]
    approve: dict[str, Mapping[str, Any] | None]  # the terms; None for a plain name
    constrain: dict[str, Any]
    computed: dict[str, list[Computed]]  # by key, the parts that may name any tool


class _Reached(NamedTuple):
    holder: ir.Route  # whose tool it is
    name: str
    file: str | None  # None for a built-in one
    is_toolset: bool
    is_gated: bool  # a delegation on the way to the holder asks a person or a predicate


def scope_of(snapshot: Snapshot, route: ir.Route) -> Scope:
    scope = Scope(set(), set(), {}, {}, {})
    for key in ("allow", "deny", "approve", "constrain"):
        given = part(snapshot.options(route), "tools", key, default=[])
        if key == "constrain" and isinstance(given, dict):
            scope.constrain.update(given)
            continue
        for entry in given if isinstance(given, list) else [given]:
            name = entry.get("tool") if isinstance(entry, dict) else entry
            if not isinstance(name, str):
                scope.computed.setdefault(key, []).append(Computed(repr(entry)))
            elif key == "approve":
                scope.approve[name] = entry if isinstance(entry, dict) else None
            else:
                (scope.allow if key == "allow" else scope.deny).add(name)
    return scope


def compare_reach(base: Snapshot, head: Snapshot, old: ir.Route, new: ir.Route) -> Iterator[Change]:
    before, after = list(_reach(base, old)), list(_reach(head, new))
    yield from _new_tools(base, head, old, new, before, after)
    yield from _scope_changes(base, head, old, new, {each.name for each in after if each.holder is new})
    yield from _delegation_changes(base, head, old, new)
    earlier = {each.name: each.file for each in old.toolsets}
    for name, file, _ in new.toolsets:
        if name in earlier and base.declared.digest(earlier[name], "toolset") != head.declared.digest(
            file, "toolset"
        ):
            message = not_comparable(f"what the toolset `{name}` gives `{new.id}`")
            yield Change("authority", new.id, message, file, ("toolset",))
    # Middleware can bring tools, and it can ask for approvals.
    if (base.options(old)["agent_middleware"] or []) != (head.options(new)["agent_middleware"] or []):
        message = not_comparable(f"`agent_middleware` of `{new.id}`")
        yield Change("authority", new.id, message, *option_place(new, "agent_middleware"))
    if gained := [each for each in new.entry.expose if each not in old.entry.expose]:
        message = f"`{new.id}` is newly exposed by {listed(gained)}"
        yield Change("authority", new.id, message, new.file, ("expose",))
    if lost := [each for each in old.entry.expose if each not in new.entry.expose]:
        yield Change("breaking", new.id, f"`{new.id}` is no longer exposed by {listed(lost)}", new.file)
    if new.entry.client_tools and not old.entry.client_tools:
        message = f"`{new.id}` now offers its model the tools that clients send"
        yield Change("authority", new.id, message, new.file, ("client_tools",))
    if old.entry.client_tools and not new.entry.client_tools:
        yield Change("breaking", new.id, f"`{new.id}` now ignores the tools that clients send", new.file)
    if new.entry.client_steering and not old.entry.client_steering:
        message = f"`{new.id}` now lets users skip its nodes and edit its runs"
        yield Change("authority", new.id, message, new.file, ("client_steering",))
    if old.entry.client_steering and not new.entry.client_steering:
        yield Change("breaking", new.id, f"`{new.id}` no longer lets users steer its runs", new.file)
    was, now = (_names(s.declared.constant(r.file, "client_context")) for s, r in ((base, old), (head, new)))
    if keys := [each for each in now if each not in was]:
        message = f"`{new.id}` now lets clients set {listed(keys)}"
        if not all(isinstance(each, str) for each in keys):
            message = not_comparable(f"`client_context` of `{new.id}`")
        yield Change("authority", new.id, message, new.file, ("client_context",))
    yield from _memory_changes(base, head, old, new)
    yield from _schedule_changes(base, head, old, new)


def _memory_changes(base: Snapshot, head: Snapshot, old: ir.Route, new: ir.Route) -> Iterator[Change]:
    if not (old.memory and new.memory):
        return
    was = _names(base.declared.options(old.memory.file, "memory", ("scope",))["scope"])
    now = _names(head.declared.options(new.memory.file, "memory", ("scope",))["scope"])
    if lost := [each for each in was if each not in now]:
        message = f"the memories of `{new.id}` are no longer kept apart by {listed(lost)}"
        if not all(isinstance(each, str) for each in (*lost, *now)):
            message = not_comparable(f"the scope of the memories of `{new.id}`")
        yield Change("authority", new.id, message, new.memory.file, ("memory", "scope"))


def _schedule_changes(base: Snapshot, head: Snapshot, old: ir.Route, new: ir.Route) -> Iterator[Change]:
    was, now = (
        route.schedule and side.declared.options(route.schedule.file, "schedule", ("principal",))["principal"]
        for side, route in ((base, old), (head, new))
    )
    if new.schedule and now and now != was:
        message = f"the schedule of `{new.id}` runs as a new or changed principal"
        yield Change("authority", new.id, message, new.schedule.file, ("schedule", "principal"))


def _names(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _children(snapshot: Snapshot, route: ir.Route) -> dict[str, tuple[ir.Route, Any, Any]]:
    """By the name that the parent knows: the child, its rule's action, and the rule's predicate."""
    names = {each.file: each.name for each in route.children} | snapshot.families.keys.get(route.file, {})
    delegation, found = snapshot.options(route)["delegation"], {}
    for file, name in names.items() if route.entry.kind == "agent" else ():
        if child := snapshot.by_file.get(file):
            rule = part(delegation, "rules", name)
            action = part(rule, "action") if rule else part(delegation, "default", default="allow")
            found[name] = child, action, part(rule, "predicate")
    return found


def _reach(snapshot: Snapshot, route: ir.Route) -> Iterator[_Reached]:
    level, seen = [(route, False)], {(route.id, False)}
    for _ in range(MAX_DEPTH + 1):
        below = []
        for holder, is_gated in level:
            for name, file in _offered(snapshot, holder).items():
                yield _Reached(holder, name, file, False, is_gated)
            yield from (_Reached(holder, each.name, each.file, True, is_gated) for each in holder.toolsets)
            for child, action, _ in _children(snapshot, holder).values():
                gated = is_gated or action != "allow"
                if action != "deny" and seen.isdisjoint([(child.id, gated), (child.id, False)]):
                    seen.add((child.id, gated))
                    below.append((child, gated))
        level = below


def _offered(snapshot: Snapshot, route: ir.Route) -> dict[str, str | None]:
    files = {each.name: each.file for each in route.tools}
    if route.entry.kind != "agent":  # a graph or a chain is handed no tools
        return {**files} if route.entry.kind == "workflow" else {}
    app, scope = snapshot.app, scope_of(snapshot, route)
    built_in = [name for name in built_in_tools(app.features_of(route)) if name != TASK]
    if app.config and app.config.memory_tools is not None:
        built_in = [
            n for n in built_in if n in app.config.memory_tools or n not in built_in_tools(["memory"])
        ]
    is_limited = route.file in snapshot.families.subagents and "allow" not in scope.computed
    return {n: files.get(n) for n in offered_tools(files, built_in, scope.allow, scope.deny, is_limited)}


def _new_tools(
    base: Snapshot,
    head: Snapshot,
    old: ir.Route,
    new: ir.Route,
    before: list[_Reached],
    after: list[_Reached],
) -> Iterator[Change]:
    earlier: dict[tuple[str, bool], list[_Reached]] = {}
    for each in before:
        earlier.setdefault((each.name, each.is_toolset), []).append(each)

    def covers(was: _Reached, now: _Reached) -> bool:
        if was.holder.id == now.holder.id or (was.holder is old and now.holder is new):
            return now.is_gated or not was.is_gated  # the holder's own guards are compared apart
        guards = _weakenings(now.name, scope_of(base, was.holder), scope_of(head, now.holder))
        return was.file == now.file and (now.is_gated or not was.is_gated) and not any(guards)

    for now in after:
        if any(covers(was, now) for was in earlier.get((now.name, now.is_toolset), ())):
            continue
        scope = scope_of(head, now.holder)
        message = f"`{new.id}` can now reach {'the toolset ' * now.is_toolset}`{now.name}`"
        if now.holder is not new:
            message += f" through `{now.holder.id}`"
        if now.name in scope.constrain:
            message += ", under a constraint"
        elif now.name in scope.approve:
            message += ", with approval"
        elif now.file and not (now.is_toolset or now.is_gated or scope.computed.keys() - {"allow"}):
            message += " without approval"
        place = (now.file, (now.name,)) if now.file else option_place(now.holder)
        yield Change("authority", new.id, message, *place)


def _scope_changes(
    base: Snapshot, head: Snapshot, old: ir.Route, new: ir.Route, offered: set[str]
) -> Iterator[Change]:
    before, after = scope_of(base, old), scope_of(head, new)

    def change(message: str, *path: str) -> Change:
        return Change("authority", new.id, message, *option_place(new, "tools", *path))

    # A computed part that is added to `deny` or `approve` can only tighten them.
    unknown = [
        key
        for key in ("allow", "deny", "approve", "constrain")
        if any(each not in after.computed.get(key, ()) for each in before.computed.get(key, ()))
        or (
            after.computed.get(key, []) != before.computed.get(key, [])
            and {"allow": True, "constrain": before.approve or before.constrain}.get(key)
        )
    ]
    if unknown:
        whole = any(isinstance(s.options(r)["tools"], Computed) for s, r in ((base, old), (head, new)))
        for what in ["tools"] if whole else [f"tools.{key}" for key in unknown]:
            yield change(not_comparable(f"`{what}` of `{new.id}`"), *what.split(".")[1:])
        if whole:
            return
    # The tools of a toolset or of middleware are known only by the guards that name them.
    has_unseen = bool(new.toolsets or new.entry.has_middleware)
    seen = {*(each.name for each in (*old.tools, *new.tools)), *built_in_tools(base.app.features_of(old))}
    for name in sorted({*before.approve, *before.constrain, *before.deny}):
        is_unseen = has_unseen and name not in seen and name not in after.deny
        if name in before.deny:
            if is_unseen:
                yield change(f"`{new.id}` can now reach `{name}`, which it denied")
        elif name in offered or is_unseen:
            for key, text in _weakenings(name, before, after):
                yield change(text.replace("{route}", f"`{new.id}`", 1), key, name)
    for name in sorted({*after.approve} - {*before.approve, *after.constrain}):
        message = f"`{name}` now needs approval in `{new.id}`"
        yield Change("compatible", new.id, message, *option_place(new, "tools", "approve", name))


def _weakenings(name: str, before: Scope, after: Scope) -> Iterator[tuple[str, str]]:
    """Each is a key of `tools`, and a message with a place for the route."""
    predicate, now_predicate = before.constrain.get(name), after.constrain.get(name)
    if predicate and not now_predicate and "constrain" not in after.computed:
        yield "constrain", f"{{route}} can now reach `{name}` without its constraint"
    elif predicate and predicate != now_predicate:
        yield "constrain", not_comparable(f"the constraint of {{route}} on `{name}`")
    # A predicate takes the place of a plain name in `approve`, but not of an entry with terms.
    if name not in before.approve or (predicate and before.approve[name] is None):
        return
    if name not in after.approve and "approve" in after.computed:
        yield "approve", not_comparable(f"the approval of {{route}} for `{name}`")
    elif now_predicate and after.approve.get(name) is None:
        yield (
            "approve",
            f"{{route}} can now reach `{name}` without approval, if its constraint allows the call",
        )
    elif name not in after.approve:
        yield "approve", f"{{route}} can now reach `{name}` without approval"
    else:
        terms, now_terms = before.approve[name] or {}, after.approve[name] or {}
        by, now_by = _names(terms.get("by")), _names(now_terms.get("by"))
        always, now_always = (
            not by and terms.get("always", True),
            not now_by and now_terms.get("always", True),
        )
        gained = [each for each in now_by if each not in by] if by else []
        if by and not now_by:
            yield "approve", f"in {{route}}, the requester can now approve `{name}`, with no role"
        elif any(not isinstance(each, str) for each in gained) or (by and now_predicate and not predicate):
            yield "approve", not_comparable(f"in {{route}}, who approves `{name}`")
        elif gained:
            yield "approve", f"in {{route}}, {listed(gained)} can now approve `{name}`"
        if always is not True and now_always not in (False, always):
            yield "approve", f"in {{route}}, `{name}` can now be approved with `always`"


def _delegation_changes(base: Snapshot, head: Snapshot, old: ir.Route, new: ir.Route) -> Iterator[Change]:
    earlier = {child.id: (action, predicate) for child, action, predicate in _children(base, old).values()}
    for name, (child, action, predicate) in _children(head, new).items():
        was, was_predicate = earlier.get(child.id, ("deny", None))
        if was == "allow" or action == "deny" or (was, was_predicate) == (action, predicate):
            continue
        if child.id not in earlier:  # the tools that it brings are reported one by one
            message = f"`{new.id}` has the new subagent `{child.id}`"
            yield Change("compatible", new.id, message, *option_place(new, "subagents", name))
            continue
        if was == action or not (isinstance(was, str) and isinstance(action, str)):
            message = not_comparable(f"the delegation rule of `{new.id}` for `{name}`")
        else:
            lost = {"deny": ", which it denied", "approve": " without approval"}
            message = f"`{new.id}` can now start `{name}`{lost.get(was, ' without its constraint')}"
        yield Change("authority", new.id, message, *option_place(new, "delegation", "rules", name))
    if _untraced(head, new) not in ([], _untraced(base, old)):
        message = not_comparable(f"`subagents` of `{new.id}`")
        yield Change("authority", new.id, message, *option_place(new, "subagents"))


def _untraced(snapshot: Snapshot, route: ir.Route) -> list[Any]:
    """All that decides what the subagents can do, if only start-up can tell which routes they are."""
    options = snapshot.options(route)
    given, traced = options["subagents"], snapshot.families.keys.get(route.file, {}).values()
    if isinstance(given, dict):
        given = {name: value for name, value in given.items() if name not in traced}
    if not given:
        return []
    tools = {each.file for other in snapshot.app.routes for each in other.tools}
    tools |= {each.file for other in snapshot.app.routes for each in other.toolsets}
    return [given, options["delegation"], tools]
