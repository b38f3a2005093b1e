"""Gemini's generateContent."""

import base64
import re

from .protocol import Protocol, Refused, parsed, require, sse, text_of

_SIGNATURE = base64.b64encode(b"scripted thought").decode()
_SKIP = "skip_thought_signature_validator"  # what Google's docs say to send for a call made elsewhere
_SIGNATURES = (_SIGNATURE, _SKIP, base64.b64encode(_SKIP.encode()).decode())
_DATA = ("text", "inlineData", "fileData", "functionCall", "functionResponse", "thoughtSignature")
_STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}
_FINISHES = {"length": "MAX_TOKENS", "content_filter": "SAFETY"}


class Gemini(Protocol):
    def __init__(self, path, headers, request):
        super().__init__(path, headers, request)
        self.model = re.search(r"([^/]+):\w+ontent", path)[1]
        self.streams = ":stream" in path
        self.signs = bool(re.match(r"gemini-[3-9]", self.model))

    def offered(self):
        tools = self.request.get("tools") or ()
        return [each["name"] for tool in tools for each in tool.get("functionDeclarations", ())]

    def said(self, *roles):
        system = {**self.request.get("systemInstruction", {}), "role": "system"}
        turns = [system, *self.request["contents"]]
        return [text_of(each["parts"]) for each in turns if each.get("role") in roles and "parts" in each]

    def check(self):
        turns = self.request.get("contents")
        require(turns, "contents is not specified")
        waiting, before, unsigned = [], None, False
        for index, turn in enumerate(turns):
            parts = turn.get("parts")
            require(parts, f"contents[{index}].parts: contents.parts must not be empty.")
            for part in parts:
                require(
                    any(map(part.get, _DATA)), f"contents[{index}]: a part must have one initialized field"
                )
                require(part.get("thoughtSignature") in (None, *_SIGNATURES), "Corrupted thought signature.")
            results = [each["functionResponse"].get("name") for each in parts if "functionResponse" in each]
            require(all(results), "function_response.name: Name cannot be empty.")
            require(
                waiting or not results, "A function response turn must come right after a function call turn."
            )
            require(len(results) == len(waiting), "Each function call part needs one function response part.")
            waiting = [each for each in parts if "functionCall" in each]
            if waiting:
                require(
                    before == "user", "A function call turn must follow a user or function response turn."
                )
                unsigned |= not waiting[0].get("thoughtSignature")
            elif turn["role"] == "user" and not results:  # only the turn that is under way is checked
                unsigned = False
            before = turn["role"]
        require(before == "user", "Please ensure that requests end with a user role.")
        require(not (self.signs and unsigned), "Function call is missing a thought_signature.")

    def too_long(self, tokens, window):
        return Refused(
            f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."
        )

    def error(self, status, message):
        return {"error": {"code": status, "message": message, "status": _STATUSES.get(status, "INTERNAL")}}

    def _answer(self, reply):
        """The parts, and the finish reason. A call whose arguments are broken is never delivered."""
        parts = [{"text": reply.reasoning, "thought": True}] if reply.reasoning else []
        parts += [{"text": word} for word in [*reply.words(), reply.refusal] if word]
        calls = [
            {"functionCall": {"name": name, "args": parsed(text)}} for _, name, text in reply.raw_calls()
        ]
        finish = _FINISHES.get(reply.finish, reply.finish)
        if any(each["functionCall"]["args"] is None for each in calls):
            return parts, finish or "MALFORMED_FUNCTION_CALL"
        if calls and self.signs:
            calls[0]["thoughtSignature"] = _SIGNATURE
        return parts + calls, finish or "STOP"

    def _last(self, reply, parts, finish):
        prompt = 5 + reply.cached
        usage = {"promptTokenCount": prompt, "candidatesTokenCount": 3, "totalTokenCount": prompt + 3}
        usage |= {"cachedContentTokenCount": reply.cached} if reply.cached else {}
        if reply.blocked:
            return {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}, "usageMetadata": usage}
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": finish}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": self.model}

    def whole(self, reply):
        return self._last(reply, *self._answer(reply))

    def frames(self, reply):
        parts, finish = self._answer(reply)
        for part in () if reply.blocked else parts:
            yield sse({"candidates": [{"content": {"role": "model", "parts": [part]}}]})
        if reply.stream_error:
            yield sse(self.error(reply.stream_error, reply.error))
        else:
            yield sse(self._last(reply, [{"text": ""}], finish))
