"""OpenAI's Responses API."""

from . import openai
from .protocol import Protocol, Refused, require, sse, text_of
from .replies import serial

_INPUT = ["input_text", "input_image", "input_file"]
_ID_PREFIXES = {"message": "msg", "function_call": "fc", "reasoning": "rs"}


class Responses(Protocol):
    def items(self):
        given = self.request["input"]
        return [{"role": "user", "content": given}] if isinstance(given, str) else given

    def said(self, *roles):
        first = (
            [self.request["instructions"]] if "system" in roles and self.request.get("instructions") else []
        )
        return first + [text_of(each["content"]) for each in self.items() if each.get("role") in roles]

    def check(self):
        for name in ("messages", "reasoning_effort", "response_format", "max_tokens", "stream_usage"):
            require(name not in self.request, f"Unsupported parameter: '{name}'.")
        openai.check_effort(self.model, (self.request.get("reasoning") or {}).get("effort"))
        for tool in self.request.get("tools") or ():
            if tool["type"] == "function":
                openai.check_function(tool)
        if "schema" in (format := (self.request.get("text") or {}).get("format", {})):
            openai.check_schema(format["name"], format["schema"], format.get("strict"))
        items, waiting = self.items(), []
        ids = [each["id"] for each in items if each.get("id")]
        require(len(set(ids)) == len(ids), "Duplicate item found. Remove duplicate items from your input.")
        for item, following in zip(items, [*items[1:], {}], strict=True):
            kind = item.get("type", "message")
            require(kind in (*_ID_PREFIXES, "function_call_output"), f"Invalid value for an item: '{kind}'.")
            if (id := item.get("id")) and (prefix := _ID_PREFIXES.get(kind)):
                require(
                    id.startswith(prefix), f"Invalid id '{id}'. Expected an ID that begins with '{prefix}'."
                )
            if kind == "message":
                assistant = item["role"] == "assistant"
                _check_content(item["content"], ["output_text", "refusal"] if assistant else _INPUT)
            elif kind == "reasoning":
                self._check_reasoning(item, following)
            elif kind == "function_call":
                require(0 < len(item["call_id"]) <= 64, "Invalid 'call_id': it takes 1 to 64 characters.")
                openai.check_function({"name": item["name"]})
                waiting.append(item["call_id"])
            else:
                require(item["call_id"] in waiting, f"No tool call found for the output {item['call_id']}.")
                waiting.remove(item["call_id"])
                _check_content(item["output"], _INPUT)
        require(not waiting, f"No tool output found for function call {waiting}.")

    def _check_reasoning(self, item, following):
        require("summary" in item, "Missing required parameter: a reasoning item's 'summary'.")
        stored = self.request.get("store") is not False and item.get("id")
        require(stored or item.get("encrypted_content"), f"Item with id '{item.get('id')}' not found.")
        followed = following.get("role") == "assistant" or following.get("type") in (
            "function_call",
            "reasoning",
        )
        require(followed, "An item of type 'reasoning' was provided without its required following item.")

    def too_long(self, tokens, window):
        message = (
            "Your input exceeds the context window of this model. Please adjust your input and try again."
        )
        return Refused(message, code="context_length_exceeded", param="input")

    def error(self, status, message, **details):
        return openai.error(status, message, **details)

    def check_prompt(self, reply):
        openai.check_prompt(reply)

    def whole(self, reply):
        output, status = [], "incomplete" if reply.finish else "completed"
        if reply.reasoning:
            summary = [{"type": "summary_text", "text": reply.reasoning}]
            asked = "reasoning.encrypted_content" in (self.request.get("include") or ())
            output.append(_item("reasoning", summary=summary, encrypted_content="sealed" if asked else None))
        content = [{"type": "output_text", "text": reply.text, "annotations": []}] if reply.text else []
        content += [{"type": "refusal", "refusal": reply.refusal}] if reply.refusal else []
        if content:
            output.append(_item("message", role="assistant", status=status, content=content))
        for id, name, text in reply.raw_calls():
            output.append(_item("function_call", call_id=id, name=name, arguments=text, status=status))
        reason = "max_output_tokens" if reply.finish == "length" else reply.finish
        return {
            "id": f"resp_{next(serial)}",
            "object": "response",
            "created_at": 1,
            "model": self.model,
            "status": status,
            "incomplete_details": {"reason": reason} if reason else None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "text": self.request.get("text") or {"format": {"type": "text"}},
            "usage": {
                "input_tokens": 5 + reply.cached,
                "input_tokens_details": {"cached_tokens": reply.cached},
                "output_tokens": 3,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": 8 + reply.cached,
            },
        }

    def frames(self, reply):
        for number, (kind, fields) in enumerate(self._events(reply)):
            yield sse({"type": f"response.{kind}", "sequence_number": number, **fields}, f"response.{kind}")

    def _events(self, reply):
        response = self.whole(reply)
        begun = {**response, "status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        yield "created", {"response": begun}
        for index, item in enumerate(response["output"]):
            bare = {name: type(item[name])() for name in ("content", "summary", "arguments") if name in item}
            yield "output_item.added", {"output_index": index, "item": {**item, **bare}}
            for kind, fields in _item_events(item, reply):
                yield kind, {"output_index": index, "item_id": item["id"], **fields}
            yield "output_item.done", {"output_index": index, "item": item}
        if reply.stream_error:
            code = "rate_limit_exceeded" if reply.stream_error == 429 else "server_error"
            error = {"code": code, "message": reply.error}
            yield "failed", {"response": {**begun, "status": "failed", "error": error}}
        else:
            yield response["status"], {"response": response}


def _check_content(content, kinds):
    for block in () if isinstance(content, str) else content:
        require(
            block.get("type") in kinds, f"Invalid value: '{block.get('type')}'. Supported values: {kinds}."
        )


def _item(kind, **fields):
    return {"type": kind, "id": f"{_ID_PREFIXES[kind]}_{next(serial)}", **fields}


def _item_events(item, reply):
    if item["type"] == "function_call":
        for piece in (item["arguments"][:3], item["arguments"][3:]):
            yield "function_call_arguments.delta", {"delta": piece}
        yield "function_call_arguments.done", {"name": item["name"], "arguments": item["arguments"]}
    for part in item.get("summary", ()):
        yield "reasoning_summary_part.added", {"summary_index": 0, "part": {**part, "text": ""}}
        yield "reasoning_summary_text.delta", {"summary_index": 0, "delta": part["text"]}
    for index, part in enumerate(item.get("content", ())):
        name, pieces = ("text", reply.words()) if "text" in part else ("refusal", [reply.refusal])
        yield "content_part.added", {"content_index": index, "part": {**part, name: ""}}
        for piece in pieces:
            yield f"{part['type']}.delta", {"content_index": index, "delta": piece, "logprobs": []}
        yield f"{part['type']}.done", {"content_index": index, name: part[name], "logprobs": []}
