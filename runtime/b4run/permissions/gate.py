"""The one order in which every kind of permission is decided."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from ..api.config import Permissions
from ..contract.capabilities import offered_name
from ..contract.codes import Code
from ..errors import B4Error
from ..support import workers
from .grants import OwnerGrants
from .subjects import Name, Namespace, ResolvedPath, Subject

if TYPE_CHECKING:
    from ..stores import Grants

Decision = Literal["once", "always", "deny"]
_PREVIEW = 500
_MODES = ("interactive", "non-interactive", "bypass")
_VARIABLE = "B4_PERMISSIONS_MODE"


class Policy:
    """The app's mode and its configured rules."""

    def __init__(self, settings: Permissions | None) -> None:
        settings = settings or {}
        override = os.environ.get(_VARIABLE)
        self.mode = override or settings.get("mode") or "interactive"
        if self.mode not in _MODES:
            source = _VARIABLE if override else "permissions.mode"
            raise B4Error(f"{source} cannot be {self.mode!r}. Use one of: {', '.join(_MODES)}.", Code.CONFIG)
        self._allow = settings.get("allow") or {}
        self._deny = settings.get("deny") or {}

    def allowed(self, key: str) -> Sequence[str]:
        rules = self._allow.get(key, ())
        # A model calls a toolset's `math.add` by another name, and a rule may have either.
        return [*rules, *map(offered_name, rules)] if key == "tool" else rules

    def denied(self, key: str) -> Sequence[str]:
        return self._deny.get(key, ())


class Terms(NamedTuple):
    """Who may approve a call, and how."""

    by: tuple[str, ...] = ()  # roles; with none, whoever reaches the thread
    always: bool = True  # whether that answer is offered, and whether an earlier one counts
    reason: str | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Terms":
        """From an entry of `tools.approve`, or a predicate's verdict."""
        by = tuple(options.get("by", ()))
        return cls(by, not by and options.get("always", True), options.get("reason"))


USUAL = Terms()


class PermissionRequest(NamedTuple):
    """What a person is asked. It never depends on grants, so a replayed call makes the same one."""

    kind: str
    detail: Mapping[str, Any]
    terms: Terms = USUAL  # no part of a prompt's id, so that a refusal outlasts a deploy that changes them

    def shown(self) -> dict[str, Any]:
        detail = dict(self.detail)
        if self.terms.reason:
            detail["reason"] = self.terms.reason
        if self.terms.by:
            detail["by"] = list(self.terms.by)
        if not self.terms.always:
            detail["always"] = False
            detail.pop("suggestedPattern", None)
        return detail


class Refusal(NamedTuple):
    """A `deny` that says why."""

    reason: str


class Asker(Protocol):
    def answered(self, request: PermissionRequest) -> Decision | Refusal | None:
        """What a person has already said to this very request."""

    def ask(self, request: PermissionRequest) -> Decision:
        """May raise to pause the run, which then replays the call from its top."""


class Denied(B4Error, RuntimeError):
    """A rule or a person refused, or nobody could be asked.

    It is a `RuntimeError` because LangGraph's server hides the messages of most other exceptions.
    """


class Gate:
    """One for each tool call. Each method returns if the operation may go ahead, and else raises."""

    def __init__(
        self, policy: Policy, grants: "Grants | None", asker: Asker | None, owner: str | None = None
    ) -> None:
        self.policy = policy
        self._grants = None if grants is None else OwnerGrants(grants, owner)
        self._asker = asker
        self._open = policy.mode == "bypass"

    async def command(self, command: str) -> None:
        if self._open:
            return
        subject = await workers.call(_read_command, command, self.policy)
        detail = {"command": command, "suggestedPattern": subject.pattern or command}
        await self._decide(
            "bash", subject, PermissionRequest("command", detail), f"the command `{_cut(command)}`"
        )

    async def path(self, operation: str, path: str, *, needs_rule: bool = False) -> None:
        """`path` is resolved, and outside the workspace. With `needs_rule`, no answer or grant allows it."""
        if self._open:
            return
        subject = await workers.call(ResolvedPath, path, self.policy.denied(operation))
        detail = {"operation": operation, "path": path, "suggestedPattern": subject.pattern}
        what = f"{operation} of {path}, which is outside the workspace,"
        if needs_rule and not subject.is_allowed(self.policy.allowed(operation)):
            _check_rules(operation, subject, what)
            why = f"may be the server's own, so no user can approve it. {_advice(operation, path)}"
            raise Denied(f"Permission denied: {what} {why}", Code.PERMISSION_DENIED)
        await self._decide(operation, subject, PermissionRequest("path", detail), what)

    async def tool(self, name: str, arguments: Mapping[str, Any], terms: Terms = USUAL) -> None:
        """`arguments` are the model's own JSON. Validated ones can differ on a replay, and hide fields."""
        if self._open and not terms.by:
            return
        detail = {"toolName": name, "argsPreview": preview(arguments), "suggestedPattern": name}
        subject = Name(name, self.policy.denied("tool"))
        await self._decide("tool", subject, PermissionRequest("tool", detail, terms), f"the tool {name}")

    def check_tool(self, name: str) -> None:
        """A deny rule holds for a tool that needs no approval, too."""
        if not self._open and (denied := self.policy.denied("tool")):
            _check_rules("tool", Name(name, denied), f"the tool {name}")

    def check_subagent(self, parent_route_id: str, name: str) -> None:
        if not self._open:
            subject = Name(_edge(parent_route_id, name), self.policy.denied("subagent"))
            _check_rules("subagent", subject, f"the subagent {name}")

    async def subagent(
        self, *, parent_route_id: str, name: str, route_id: str, input: str, terms: Terms
    ) -> None:
        if self._open and not terms.by:
            return
        edge = _edge(parent_route_id, name)
        detail = {
            "parentRouteId": parent_route_id,
            "subagentName": name,
            "subagentRouteId": route_id,
            "inputPreview": _cut(input),
            **({"reason": terms.reason} if terms.reason else {}),
            "suggestedPattern": edge,
        }
        subject = Name(edge, self.policy.denied("subagent"))
        await self._decide(
            "subagent", subject, PermissionRequest("subagent", detail, terms), f"the subagent {name}"
        )

    async def memory(self, namespace: str, suggested: str, detail: Mapping[str, Any]) -> None:
        """Superseding a memory. This is supervision, so with nobody to ask only a deny rule stops it."""
        if self._open:
            return
        subject, what = Namespace(namespace, suggested, self.policy.denied("memory")), "replacing a memory"
        request = PermissionRequest("memory", {**detail, "suggestedPattern": subject.pattern})
        _check_rules("memory", subject, what)
        if self._asker and (self.policy.mode == "interactive" or self._asker.answered(request)):
            await self._decide("memory", subject, request, what)

    async def _decide(self, key: str, subject: Subject, request: PermissionRequest, what: str) -> None:
        _check_rules(key, subject, what)
        code = _code(key)
        # An answer comes before grants, so that another call's `always` cannot undo this one's `deny`.
        decision = self._asker.answered(request) if self._asker else None
        if decision is None:
            if await self._is_allowed(key, subject, request.terms):
                return
            if self._asker is None or self.policy.mode == "non-interactive":
                why = "nobody can be asked here" if self._asker is None else "the mode is non-interactive"
                advice = (
                    "Only an approver can allow it." if request.terms.by else _advice(key, subject.pattern)
                )
                raise Denied(f"Permission denied: {what} needs approval, and {why}. {advice}", code)
            decision = self._asker.ask(request)
        if decision not in ("once", "always"):
            raise refused(
                what, decision, code, "the approver, or withdrawn" if request.terms.by else "the user"
            )
        if decision == "always" and request.terms.always and self._grants:
            await self._grants.add(key, subject)

    async def _is_allowed(self, key: str, subject: Subject, terms: Terms) -> bool:
        if terms.by:  # nothing stands in for an approver
            return False
        rules = self.policy.allowed(key)
        if subject.is_allowed(rules):
            return True
        if self._grants is None or not terms.always or self.policy.mode != "interactive":
            return False  # unattended, only the config allows, whatever people once answered
        return await self._grants.allow(key, subject, rules)


def preview(arguments: Mapping[str, Any]) -> str:
    return _cut(json.dumps(dict(arguments), ensure_ascii=False, separators=(",", ":")))


def refused(
    what: str, decision: object, code: Code = Code.PERMISSION_DENIED, who: str = "the user"
) -> Denied:
    why = f" The reason given: {decision.reason}" if isinstance(decision, Refusal) else ""
    return Denied(f"Permission denied: {what} was refused by {who}.{why}", code)


def _code(key: str) -> Code:
    return Code.DISPATCH_DENIED if key == "subagent" else Code.PERMISSION_DENIED


def _check_rules(key: str, subject: Subject, what: str) -> None:
    if (rule := subject.denied_by()) is not None:
        raise Denied(f"Permission denied: {what} matches {rule!r} in permissions.deny.{key}.", _code(key))


def _edge(parent_route_id: str, name: str) -> str:
    return json.dumps([parent_route_id, name], ensure_ascii=False, separators=(",", ":"))


def _read_command(command: str, policy: Policy) -> Subject:
    from .commands import ShellCommand  # only an app with a workspace has the parser

    return ShellCommand(command, policy.allowed("bash"), policy.denied("bash"))


def _advice(key: str, pattern: str | None) -> str:
    if pattern is None:
        return "No rule can allow it: use plain commands, with no substitution, assignment or redirection."
    return f"To allow it, add an allow rule: {_cut(pattern)!r} in permissions.allow.{key}, in b4_config.py."


def _cut(text: str) -> str:
    return text if len(text) <= _PREVIEW else text[: _PREVIEW - 1] + "…"
