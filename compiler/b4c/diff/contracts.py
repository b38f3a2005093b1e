"""What callers and stored threads rely on in one route: its input, its state, its nodes and its tools."""

from collections.abc import Callable, Iterator

from b4c import ir
from b4c.analysis.mentions import Mentions

from .changes import Change, Severity, listed, not_comparable
from .reach import scope_of
from .schemas import Document, narrowings, without_prose
from .snapshot import PROMPT_OPTIONS, Snapshot, option_place

_Found = Iterator[tuple[Severity, str, str]]  # with the top-level field, and the message
_SourceChanged = Callable[..., bool]  # of a field's name, or of nothing for the whole type


class Contracts:
    def __init__(self, base: Snapshot, head: Snapshot, old: ir.Route, new: ir.Route) -> None:
        self._base, self._head, self._old, self._new = base, head, old, new

    def changes(self) -> Iterator[Change]:
        old, new = self._old, self._new
        if old.entry.kind != new.entry.kind:
            message = f"`{new.id}` was of the kind `{old.entry.kind}`, and is now `{new.entry.kind}`"
            yield self._change("breaking", message, new.file, new.entry.kind)
            return
        yield from self._state()
        yield from self._reducers()
        yield from self._tools()
        if new.entry.kind == "workflow":
            changed = self._source_changed(old.file, new.file, "workflow", 0)
            for severity, _, text in self._type("input", old.entry.input, new.entry.input, changed):
                yield self._change(severity, text, new.file, "workflow")
        elif new.entry.kind == "graph":
            yield from self._graph()
        before, after = self._base.options(old), self._head.options(new)
        for key in (*PROMPT_OPTIONS, "response_format"):
            if before[key] != after[key]:
                is_lost = key == "response_format" and after[key] is None
                message = f"the `{key}` of `{new.id}` " + ("is gone" if is_lost else "has changed")
                yield Change(
                    "breaking" if is_lost else "compatible", new.id, message, *option_place(new, key)
                )

    def _change(self, severity: Severity, message: str, file: str, *anchor: str) -> Change:
        return Change(severity, self._new.id, message, file, anchor)

    def _source_changed(self, old_file: str, new_file: str, name: str, *steps: object) -> _SourceChanged:
        before, after = self._base.declared.digest, self._head.declared.digest
        return lambda *more: before(old_file, name, *steps, *more) != after(new_file, name, *steps, *more)

    def _state(self) -> Iterator[Change]:
        old, new = self._old.state, self._new.state
        if state := new or old:
            changed = self._source_changed(old.file, new.file, "State") if old and new else lambda *_: True
            schemas = (each.schema if each else ir.Schema('{"type": "object"}') for each in (old, new))
            for severity, field, text in self._type("state", next(schemas), next(schemas), changed):
                yield self._change(severity, text, state.file, "State", field)

    def _reducers(self) -> Iterator[Change]:
        def read(side: Snapshot, route: ir.Route) -> dict[str, set[str]]:
            found = side.declared.mentions(route.state.file, "State").reducers if route.state else {}
            return found | {f: {side.declared.digest(file, f).digest} for f, file in route.reducers}

        if self._old.state and (state := self._new.state):
            files = dict(self._new.reducers)
            for name, text in self._other_reducers(read(self._base, self._old), read(self._head, self._new)):
                place = (files[name], name) if name in files else (state.file, "State", name)
                yield self._change("breaking", text, *place)

    def _other_reducers(
        self, before: dict[str, set[str]], after: dict[str, set[str]]
    ) -> Iterator[tuple[str, str]]:
        for name in sorted(before.keys() & after.keys()):
            # Several classes can have a field of one name, and one of them can come or go.
            if before[name] - after[name] and after[name] - before[name]:
                subject = f"the reducer of `{name}` in the state of `{self._new.id}`"
                yield name, f"{subject} has changed, so the same update may give another value"

    def _type(
        self, noun: str, old: ir.Schema | None, new: ir.Schema | None, changed: _SourceChanged
    ) -> _Found:
        id, before, after = self._new.id, Document(old), Document(new)
        found = narrowings(before, after, tuple(each.name for each in self._new.params), noun == "state")
        broken = {path.partition(".")[0].partition("[")[0]: None for path, _ in found}
        for path, why in found:
            subject = f"`{path}` in the {noun} of `{id}`" if path else f"the {noun} of `{id}`"
            yield "breaking", path.partition(".")[0].partition("[")[0], f"{subject} {why}"
        is_deferred = new is not None and new.deferred
        if is_deferred and not after.fields:
            if not found and changed():
                yield "breaking", "", not_comparable(f"the {noun} of `{id}`")
            return
        for name in {**before.fields, **after.fields}:
            subject = f"`{name}` in the {noun} of `{id}`"
            if name in broken:
                continue
            if name not in before.fields:
                yield "compatible", name, f"{subject} is new and optional"
            elif name not in after.fields:  # state is also output, and what threads have stored
                yield "breaking" if noun == "state" else "compatible", name, f"{subject} is gone"
            elif is_deferred and after.has_gap(after.fields[name]) and changed(name):
                yield "breaking", name, not_comparable(f"the type of {subject}")
            elif without_prose(before.fields[name]) != without_prose(after.fields[name]):
                yield "compatible", name, f"{subject} has changed, and takes all that it took"

    def _graph(self) -> Iterator[Change]:
        old, new = self._old, self._new
        before, after = self._base.declared.graph(old.file), self._head.declared.graph(new.file)
        texts: dict[str, Severity] = {}
        if before.state and after.state:
            for severity, field, text in self._type("state", before.state, after.state, lambda *_: False):
                # Only the input is validated, and that only if it is a model.
                is_enforced = not text.endswith(f"`{field}` in the state of `{new.id}` is now required")
                if text == f"`{field}` in the state of `{new.id}` is new and required":
                    texts[text.removesuffix(" and required")] = "compatible"
                elif is_enforced:
                    texts[text] = severity
        if after.input:
            found = self._type("input", before.input or before.state, after.input, lambda *_: False)
            for severity, _, text in found:
                if severity == "breaking" and text.replace(" the input of ", " the state of ") not in texts:
                    texts[text] = severity
        was, now = (
            self._base.declared.mentions(old.file, "graph"),
            self._head.declared.mentions(new.file, "graph"),
        )
        texts |= {text: "breaking" for _, text in self._other_reducers(was.reducers, now.reducers)}
        texts |= dict.fromkeys(self._lost_pauses(was, now), "authority")
        nodes, now_nodes = old.entry.graph, new.entry.graph
        if now.computed_nodes <= was.computed_nodes:  # or else a name may now be computed
            for name in sorted(was.nodes - now.nodes - set(now_nodes.nodes if now_nodes else ())):
                texts[f"`{new.id}` no longer has the node `{name}`, where a thread may wait"] = "breaking"
        if nodes and now_nodes:
            for name in sorted(set(nodes.nodes) ^ set(now_nodes.nodes)):
                if name in nodes.nodes:
                    texts[f"`{new.id}` no longer has the node `{name}`, where a thread may wait"] = "breaking"
                else:
                    texts[f"`{new.id}` has the new node `{name}`"] = "compatible"
            if set(nodes.nodes) == set(now_nodes.nodes) and set(nodes.edges) != set(now_nodes.edges):
                texts[f"the edges of `{new.id}` have changed"] = "compatible"
        elif self._source_changed(old.file, new.file, "graph")():
            # A graph that could never be read changes with every edit of a prompt or a node's body.
            text = not_comparable(f"the graph of `{new.id}`") + ". `b4c verify` checks the parked threads"
            texts[text] = "breaking" if nodes else "compatible"
        yield from (self._change(severity, text, new.file, "graph") for text, severity in texts.items())

    def _lost_pauses(self, was: Mentions, now: Mentions) -> Iterator[str]:
        id = self._new.id
        for key in ("interrupt_before", "interrupt_after"):
            if "*" in now.breakpoints[key]:
                continue
            lost, computed = was.breakpoints[key] - now.breakpoints[key], now.computed_breakpoints[key]
            if was.computed_breakpoints[key] - computed or (lost and computed):
                yield not_comparable(f"`{key}` of `{id}`")
            elif lost:
                yield f"`{id}` no longer pauses {key.partition('_')[2]} {listed(sorted(lost))}"
        if was.approvals - now.approvals:
            yield not_comparable(f"`interrupt_on` of `{id}`")

    def _tools(self) -> Iterator[Change]:
        if self._new.entry.kind not in ("agent", "workflow"):
            return
        id, tools = self._new.id, {each.name: each for each in self._new.tools}
        scope, now_scope = scope_of(self._base, self._old), scope_of(self._head, self._new)
        for old in self._old.tools:
            if old.name in scope.deny:
                continue
            is_approved = old.name in scope.approve or "approve" in scope.computed
            may_wait = is_approved or old.name in scope.constrain
            if (new := tools.get(old.name)) is None or old.name in now_scope.deny:
                message = f"`{id}` no longer has `{old.name}`" + (", for which a thread may wait" * may_wait)
                yield Change("breaking" if may_wait else "compatible", id, message, *option_place(self._new))
                continue
            before, after = Document(old.parameters), Document(new.parameters)
            anchor = (new.file, new.attribute)
            if without_prose(before.root) != without_prose(after.root):
                if is_approved or (may_wait and narrowings(before, after)):
                    message = f"`{new.name}`, which needs approval in `{id}`, has changed its signature"
                    yield self._change("breaking", message, *anchor)
                else:
                    yield self._change(
                        "compatible", f"`{new.name}` of `{id}` has changed its signature", *anchor
                    )
            elif may_wait and new.parameters.deferred:
                changed = self._source_changed(old.file, new.file, new.attribute)
                if any(map(changed, after.fields)) if after.fields else changed():
                    what = f"the signature of `{new.name}`, which needs approval in `{id}`,"
                    yield self._change("breaking", not_comparable(what), *anchor)
