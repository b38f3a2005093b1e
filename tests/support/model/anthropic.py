"""Anthropic's Messages API."""

import hashlib
import json
import re

from .protocol import Protocol, Refused, blocks_of, objects_in, parsed, require, sse, text_of
from .replies import serial

_BLOCKS = {
    "user": ("text", "image", "document", "search_result", "tool_result"),
    "assistant": ("text", "thinking", "redacted_thinking", "tool_use"),
    "system": ("text", "tool_addition", "tool_removal"),
    "tool_result": ("text", "image", "document", "search_result", "tool_reference"),
}
_ERRORS = {
    400: "invalid_request",
    401: "authentication",
    429: "rate_limit",
    503: "overloaded",
    529: "overloaded",
}
_STOPS = {"length": "max_tokens", "content_filter": "refusal"}


class Anthropic(Protocol):
    def version(self):
        found = re.search(r"-(\d)(?:-(\d)\b)?", self.model)
        return (int(found[1]), int(found[2] or 0)) if found else (0, 0)

    def said(self, *roles):
        first = [each["text"] for each in blocks_of(self.request.get("system"))] if "system" in roles else []
        return first + super().said(*roles)

    def check(self):
        messages = self.request["messages"]
        require(messages, "messages: at least one message is required")
        require("max_tokens" in self.request, "max_tokens: Field required")
        _check_blocks("system", "system", self.request.get("system") or [])
        for index, message in enumerate(messages):
            require(message["content"], f"messages.{index}: all messages must have non-empty content")
            _check_blocks(f"messages.{index}", message["role"], message["content"])
            if message["role"] == "system":
                self._check_system_turn(index)
        prefilled = messages[-1]["role"] == "assistant" and self.version() >= (4, 6)
        require(not prefilled, "This model does not support prefill. End with a user message.")
        self._check_pairs()
        self._check_thinking()
        marks = sum(bool(each.get("cache_control")) for each in objects_in(self.request))
        require(marks <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {marks}.")
        for tool in self.request.get("tools") or ():
            require(re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", tool["name"]), f"Invalid tool name {tool['name']}")
            combined = {"oneOf", "allOf", "anyOf"} & set(tool.get("input_schema", ()))
            require(not combined, "input_schema does not support oneOf, allOf, or anyOf at the top level")

    def _check_system_turn(self, index):
        roles = [each["role"] for each in self.request["messages"]]
        require(self.version() >= (4, 8), 'Unexpected role "system". Use the top-level `system` parameter.')
        before = [role for role in roles[:index] if role != "system"][-1:]
        placed = before == ["user"] and roles[index + 1 : index + 2] != ["user"]
        require(placed, f"messages.{index}: a system message goes after a user's, and not before one")

    def _check_pairs(self):
        turns = []  # the service joins neighbours of one role
        for message in self.request["messages"]:
            if not turns or turns[-1][0] != message["role"]:
                turns.append((message["role"], []))
            turns[-1][1].extend(blocks_of(message["content"]))
        waiting, used = [], []
        for _, blocks in [*turns, ("user", [])]:
            results = [each["tool_use_id"] for each in blocks if each["type"] == "tool_result"]
            first = [each.get("tool_use_id", "") for each in blocks[: len(waiting)]]
            missing = f"`tool_use` ids were found without `tool_result` blocks immediately after: {waiting}"
            require(sorted(first) == sorted(waiting), missing)
            require(
                len(results) == len(waiting), f"unexpected `tool_use_id` in `tool_result` blocks: {results}"
            )
            waiting = [each["id"] for each in blocks if each["type"] == "tool_use"]
            used += waiting
        require(len(set(used)) == len(used), "`tool_use` ids must be unique")

    def _check_thinking(self):
        thinking = self.request.get("thinking") or {}
        forced = (self.request.get("tool_choice") or {}).get("type") in ("any", "tool")
        problem = "Thinking may not be enabled when tool_choice forces tool use."
        require(not (forced and thinking.get("type") == "enabled"), problem)
        roomy = self.request["max_tokens"] > thinking.get("budget_tokens", 0)
        require(roomy, "`max_tokens` must be greater than `thinking.budget_tokens`")
        if binding := thinking.get("block_binding"):
            asked = "thinking-binding-controls" in self.headers.get("anthropic-beta", "")
            require(asked, "thinking.block_binding: Extra inputs are not permitted")
        bound = self.version() >= (5, 1) and (binding or {}).get("prefix_mismatch_behavior") != "drop_block"
        for index, message in enumerate(self.request["messages"]):
            blocks = blocks_of(message["content"])
            last = blocks[-1]["type"]
            require(last != "thinking", f"messages.{index}: The final block cannot be `thinking`.")
            for block in (each for each in blocks if each["type"] == "thinking"):
                invalid = f"messages.{index}: Invalid `signature` in `thinking` block."
                text, _, prefix = block.get("signature", "").partition(".")
                require(text == _digest(block.get("thinking")), invalid)
                moved = bound and prefix != self._prefix(index)
                require(not moved, f"{invalid} The block is bound to a different conversation.")

    def _prefix(self, count=None):
        """What a thinking block is bound to. Cache marks and earlier thinking are not part of it."""
        turns = [{"role": "system", "content": self.request.get("system")}, *self.request["messages"][:count]]
        blocks = [
            [turn["role"], block]
            for turn in turns
            for block in blocks_of(turn["content"])
            if block["type"] != "thinking"
        ]
        copy = json.loads(json.dumps([self.request.get("tools") or [], blocks]))
        for each in objects_in(copy):
            each.pop("cache_control", None)
            if each.get("type") == "tool_result":
                each["content"] = blocks_of(each.get("content"))
        return _digest(copy)

    def too_long(self, tokens, window):
        return Refused(f"prompt is too long: {tokens} tokens > {window} maximum")

    def error(self, status, message):
        return {"type": "error", "error": {"type": f"{_ERRORS.get(status, 'api')}_error", "message": message}}

    def _blocks(self, reply):
        """Each block whole, as it starts, and its deltas."""
        if reply.blocked:
            return
        if reply.reasoning:
            whole = {"thinking": reply.reasoning, "signature": f"{_digest(reply.reasoning)}.{self._prefix()}"}
            deltas = [{"type": f"{name}_delta", name: value} for name, value in whole.items()]
            yield whole, {"type": "thinking", "thinking": "", "signature": ""}, deltas
        if words := reply.words() + [reply.refusal] * bool(reply.refusal):
            deltas = [{"type": "text_delta", "text": word} for word in words]
            yield {"text": "".join(words)}, {"type": "text", "text": ""}, deltas
        for id, name, text in reply.raw_calls("toolu_{}"):
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in (text[:3], text[3:])]
            yield (
                {"input": parsed(text) or {}},
                {"type": "tool_use", "id": id, "name": name, "input": {}},
                deltas,
            )

    def whole(self, reply):
        usual = "refusal" if reply.refusal or reply.blocked else "tool_use" if reply.calls else "end_turn"
        cached = {"cache_read_input_tokens": reply.cached} if reply.cached else {}
        return {
            "id": f"msg_{next(serial)}",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": [{**start, **whole} for whole, start, _ in self._blocks(reply)],
            "stop_reason": _STOPS.get(reply.finish, reply.finish) or usual,
            "usage": {"input_tokens": 5, "output_tokens": 3, **cached},
        }

    def frames(self, reply):
        def event(kind, **fields):
            return sse({"type": kind, **fields}, kind)

        message = self.whole(reply)
        yield event("message_start", message={**message, "content": [], "stop_reason": None})
        for index, (_, start, deltas) in enumerate(self._blocks(reply)):
            yield event("content_block_start", index=index, content_block=start)
            for delta in deltas:
                yield event("content_block_delta", index=index, delta=delta)
            yield event("content_block_stop", index=index)
        if reply.stream_error:
            yield sse(self.error(reply.stream_error, reply.error), "error")
            return
        yield event("message_delta", delta={"stop_reason": message["stop_reason"]}, usage=message["usage"])
        yield event("message_stop")


def _check_blocks(where, holder, content):
    for block in blocks_of(content):
        kind = block.get("type")
        require(
            kind in _BLOCKS[holder], f"{where}: Input tag '{kind}' does not match any of the expected tags"
        )
        if kind == "text":
            require(block["text"].strip(), f"{where}: text content blocks must contain non-whitespace text")
            extra = set(block) - {"type", "text", "cache_control", "citations"}
            require(not extra, f"{where}: Extra inputs are not permitted: {sorted(extra)}")
        elif kind == "tool_use":
            pattern = "^[a-zA-Z0-9_-]+$"
            require(re.match(pattern, block["id"]), f"{where}: tool_use.id should match pattern '{pattern}'")
            require(isinstance(block["input"], dict), f"{where}: tool_use.input should be a valid dictionary")
        elif kind == "tool_result":
            inner = block.get("content") or []
            require(
                text_of(inner) or not block.get("is_error"), f"{where}: an error's content cannot be empty"
            )
            _check_blocks(where, kind, inner)


def _digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
