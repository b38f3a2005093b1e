"""What guards the whole app: its gates, its permissions, its sandbox and its limits."""

import json
from collections.abc import Iterator
from typing import Any

from b4c import ir
from b4c.analysis.declarations import Computed
from b4c.names import CONFIG_FILE, LANGGRAPH_FILE
from b4run.api.config import CONCURRENT_RUNS, Limits
from b4run.api.sandbox_provider import SandboxPolicy

from .changes import Change, Severity, listed, not_comparable
from .snapshot import Snapshot, part

_GATES = {"middleware": "the middleware", "thread_access": "the thread policy"}
_RULE_KEYS = ("bash", "readFile", "writeFile", "listDir", "tool", "subagent", "memory")
_HARDENING = ("drop_all_capabilities", "no_new_privileges", "read_only_root_filesystem", "run_as_non_root")


def compare_settings(base: Snapshot, head: Snapshot) -> Iterator[Change]:
    yield from _gates(base, head)
    yield from _langgraph_auth(base, head)
    config = _Configs(base.config, head.config)
    yield from config.auth()
    yield from config.permissions()
    yield from config.sandbox()
    yield from config.ranked(("workspace", "shared"), [False, True], False)
    yield from config.entries(("server", "cors", "origins"), widens=True)
    yield from config.ranked(("server", "cors", "credentials"), [False, True], False)
    for key in Limits.__annotations__:
        yield from config.ceiling(("limits", key), CONCURRENT_RUNS if key == "concurrent_runs" else None)
    yield from config.storage()
    yield from config.opaque(("webhooks",))
    if part(base.config, "webhooks") is None and part(head.config, "webhooks"):
        yield _change(("webhooks",), "`webhooks` is new, so the records of runs leave the app")
    for path in (("backends", "filesystem"), ("backends", "exec"), ("memory", "resolve_scope")):
        yield from config.opaque(path)
    if any(route.memory for route in head.app.routes):
        yield from config.ranked(("memory", "writes"), ["off", "candidate", "ask", "auto"], "candidate")
        is_new = part(head.config, "memory", "resolve_scope") and not part(
            base.config, "memory", "resolve_scope"
        )
        if is_new and any(route.memory for route in base.app.routes):
            message = "`memory.resolve_scope` is new, and now decides whose memories a run reaches"
            yield _change(("memory", "resolve_scope"), message)


def _gates(base: Snapshot, head: Snapshot) -> Iterator[Change]:
    before, after = ({each.name: each.file for each in side.app.features} for side in (base, head))
    for name in ir.GATES:
        old, new, label = before.get(name), after.get(name), _GATES[name]
        if old and not new:
            yield Change("authority", None, f"{label} is gone", old)
        elif old and new and base.declared.digest(old, name) != head.declared.digest(new, name):
            yield Change("authority", None, not_comparable(f"what {label} allows"), new, (name,))
        elif new and not old:
            if name == "thread_access" and (base.config["auth"] or "middleware" in before):
                message = "a thread policy replaces the rule that only its owner reaches a thread"
                yield Change("authority", None, f"{message}, and the two cannot be compared", new, (name,))
            else:
                yield Change("compatible", None, f"{label} is new", new, (name,))
    if "api" in after and "api" not in before:
        yield Change("compatible", None, "the app now serves endpoints of its own", after["api"], ("app",))
    elif "api" in before and "api" not in after:
        yield Change("breaking", None, "the app no longer serves endpoints of its own", before["api"])


def _langgraph_auth(base: Snapshot, head: Snapshot) -> Iterator[Change]:
    def read(side: Snapshot) -> object:
        file = side.app.langgraph
        path = file and part(json.loads(file.json), "auth", "path")
        return (side.declared.digest(file.auth.file), file.auth.name) if file and file.auth else path

    what = f"the `auth` of `{LANGGRAPH_FILE}`"
    if (old := read(base)) and old != (new := read(head)):
        yield Change("authority", None, not_comparable(what) if new else f"{what} is gone", LANGGRAPH_FILE)


class _Configs:
    """Two states of `Config(...)`. A path names an option, and the keys inside it."""

    def __init__(self, old: dict[str, Any], new: dict[str, Any]) -> None:
        self._old, self._new = old, new

    def auth(self) -> Iterator[Change]:
        old, new = self._values(("auth",))
        if not old:
            if new:
                yield _change(("auth",), "`auth` is new, so callers must sign in", "compatible")
        elif not new:
            yield _change(("auth",), "`auth` is gone, so nobody has to sign in")
        elif not (isinstance(old, dict) and isinstance(new, dict)):
            yield from self.opaque(("auth",))
        else:  # two of `Jwt`, whose values are never shown
            for key in old:
                was, now = self._values(("auth", key), "roles" if key == "roles_claim" else None)
                if was is not None and was != now:
                    what = "is gone" if now is None else "has changed, and what it admits cannot be compared"
                    yield _change(("auth", key), f"`auth.{key}` {what}")

    def permissions(self) -> Iterator[Change]:
        yield from self.ranked(
            ("permissions", "mode"), ["non-interactive", "interactive", "bypass"], "interactive"
        )
        for key in _RULE_KEYS:
            yield from self.entries(("permissions", "allow", key), widens=True)
            yield from self.entries(("permissions", "deny", key), widens=False)

    def sandbox(self) -> Iterator[Change]:
        old, new = self._values(("sandbox",))
        if not (old and new):
            if old:
                yield _change(("sandbox",), "the sandbox is gone, so commands run on the server itself")
            elif new:
                yield _change(("sandbox",), "the sandbox is new", "compatible")
            return
        yield from self.opaque(("sandbox", "provider"))
        yield from self.ranked(("sandbox", "network", "mode"), ["deny", "allow"], "deny")
        modes = self._values(("sandbox", "network", "mode"), "deny")
        if "allow" not in modes:
            yield from self.entries(("sandbox", "network", "allowlist"), widens=True)
        if "deny" not in modes:
            yield from self.entries(("sandbox", "network", "denylist"), widens=False)
        yield from self.entries(("sandbox", "env"), widens=True)
        env, now_env = self._values(("sandbox", "env"))
        if isinstance(env, dict) and isinstance(now_env, dict):
            for key, value in now_env.items():  # it may now be one of the server's secrets
                if isinstance(value, Computed) and env.get(key, value) != value:
                    yield _change(("sandbox", "env", key), not_comparable(f"`sandbox.env.{key}`"))
        for key in _HARDENING:
            was, now = map(_is_on, self._values(path := ("sandbox", "security", key), True))
            if was is not False and now is not True and was != now:
                yield self._unknown(path) or _change(path, f"`{'.'.join(path)}` is now off")
        resources = (("resources", key) for key in ("memory_mb", "cpus", "disk_gb", "timeout_seconds"))
        for section, key in (*resources, ("security", "pids_limit")):
            yield from self.ceiling(("sandbox", section, key), getattr(SandboxPolicy, key))

    def ceiling(self, path: tuple[str, ...], default: float | None) -> Iterator[Change]:
        """A number that allows more as it rises, and anything when it is absent."""
        was, now = self._values(path, default)
        if was is not None and was != now:
            if unknown := self._unknown(path):
                yield unknown
            elif isinstance(was, Computed):
                yield _change(path, f"`{'.'.join(path)}` is gone")
            elif now is None or now > was:
                yield _change(path, f"`{'.'.join(path)}` was {was}, and is now {now or 'unlimited'}")

    def storage(self) -> Iterator[Change]:
        places = {("store",): None, ("database", "schema"): None, ("database", "table_prefix"): "b4_"}
        for path, default in places.items():
            old, new = self._values(path, default)
            if old != new:
                message = f"`{'.'.join(path)}` has changed, so the stored threads may be left behind"
                yield (None if None in (old, new) else self._unknown(path)) or _change(
                    path, message, "breaking"
                )
        old, new = self._values(path := ("server", "thread_ttl_seconds"))
        if new is not None and old != new:
            if unknown := self._unknown(path):
                yield unknown
            elif old is None or new < old:
                message = f"`{'.'.join(path)}` is now {new}, so threads that were kept will be deleted"
                yield _change(path, message, "breaking")

    def ranked(self, path: tuple[str, ...], strictest_first: list[Any], default: Any) -> Iterator[Change]:
        old, new = self._values(path, default)
        if old in (new, strictest_first[-1]) or new == strictest_first[0]:
            return
        if old not in strictest_first or new not in strictest_first:
            yield self._unknown(path) or _change(path, not_comparable(f"`{'.'.join(path)}`"))
        elif strictest_first.index(new) > strictest_first.index(old):
            yield _change(path, f"`{'.'.join(path)}` was `{old}`, and is now `{new}`")

    def entries(self, path: tuple[str, ...], widens: bool) -> Iterator[Change]:
        """A list in which each entry `widens` what is allowed, or else narrows it."""
        old, new = ([*v] if isinstance(v, list | dict) else [v] for v in self._values(path, []))
        loose, strict = (new, old) if widens else (old, new)
        extra = [each for each in loose if not any(_covers(path[-1], rule, each) for rule in strict)]
        if extra:
            is_known = all(isinstance(each, str) for each in (*extra, *strict))
            name = f"`{'.'.join(path)}`"
            message = f"{name} {'now has' if widens else 'no longer has'} {listed(extra)}"
            if is_known or (widens and all(isinstance(each, str) for each in extra)):
                yield _change(path, message)
            else:
                yield self._unknown(path) or _change(path, not_comparable(name))

    def opaque(self, path: tuple[str, ...]) -> Iterator[Change]:
        old, new = self._values(path)
        if old is not None and old != new:
            name = f"`{'.'.join(path)}`"
            yield self._unknown(path) or _change(path, not_comparable(name) if new else f"{name} is gone")

    def _values(self, path: tuple[str, ...], default: Any = None) -> tuple[Any, Any]:
        return part(self._old, *path, default=default), part(self._new, *path, default=default)

    def _unknown(self, path: tuple[str, ...]) -> Change | None:
        """For the outermost part of the path that is computed, so that it is reported once."""
        for length in range(1, len(path) + 1):
            old, new = self._values(start := path[:length])
            if new is not None and (isinstance(old, Computed) or isinstance(new, Computed)):
                return _change(start, not_comparable(f"`{'.'.join(start)}`"))
        return None


def _change(path: tuple[str, ...], message: str, severity: Severity = "authority") -> Change:
    return Change(severity, None, message, CONFIG_FILE, ("config", *path))


def _is_on(value: Any) -> Any:
    """`run_as_non_root` may name a user."""
    uid = value.get("uid") if isinstance(value, dict) else value
    return uid if isinstance(uid, Computed) else bool(uid)


def _covers(key: str, rule: Any, other: Any) -> bool:
    """Whether the rule matches all that the other does. Rules for commands count only if equal."""
    if rule == other or not (isinstance(rule, str) and isinstance(other, str)):
        return bool(rule == other)
    if key in ("readFile", "writeFile", "listDir"):
        return ".." not in other and f"{other}/".startswith(rule.rstrip("/") + "/")
    return other.startswith(rule) if key == "memory" else key == "origins" and rule == "*"
