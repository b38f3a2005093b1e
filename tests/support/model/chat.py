"""Chat completions, as OpenAI, Mistral, compatible servers and other hosts each take them."""

import re
from http import HTTPStatus

from . import openai
from .protocol import Protocol, Refused, blocks_of, parsed, require, sse, text_of
from .replies import Reply, serial

_GROQ = "/openai/v1"


class Chat(Protocol):
    """What every service asks. Groq, xAI and OpenRouter are held to no more than this."""

    id_format = "call_{}"

    def check(self):
        messages, waiting = self.request["messages"], []
        require(messages, "messages must not be empty")
        for message in messages:
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "tool calls and results do not pair up")
                waiting.remove(message["tool_call_id"])
            else:
                require(not waiting, "tool calls and results do not pair up")
                waiting = [call["id"] for call in message.get("tool_calls") or ()]
                require(len(set(waiting)) == len(waiting), "Duplicate tool call id in assistant message")
        require(not waiting, "tool calls and results do not pair up")
        require(self.offered() or not self.request.get("tool_choice"), "tool_choice needs tools")

    def check_blocks(self, **kinds_by_role):
        for index, message in enumerate(self.request["messages"]):
            kinds = kinds_by_role.get(message["role"], ["text"])
            for block in blocks_of(message.get("content")):
                kind = block.get("type") if isinstance(block, dict) else None
                where = f"messages[{index}], a {message['role']} message,"
                require(kind in kinds, f"Invalid value: {where} holds '{kind}'. Supported values: {kinds}.")

    def check_no_empty_answer(self):
        for message in self.request["messages"]:
            if message["role"] == "assistant" and not message.get("tool_calls"):
                problem = "Assistant message must have either content or tool_calls, but not none."
                require(text_of(message.get("content")), problem)

    def past_calls(self):
        return [call for each in self.request["messages"] for call in each.get("tool_calls") or ()]

    def too_long(self, tokens, window):
        if self.model.startswith("grok"):
            limit = f"This model's maximum prompt length is {window}"
            return Refused(f"{limit} but the request contains {tokens} tokens.")
        if self.path.startswith(_GROQ):
            message = "Please reduce the length of the messages or completion."
            return Refused(message, code="context_length_exceeded", param="messages")
        limit = f"This endpoint's maximum context length is {window} tokens."
        return Refused(f"{limit} However, you requested about {tokens} tokens.")

    def error(self, status, message, **details):
        return {"error": {"message": message, "code": status, **details}}

    def check_prompt(self, reply):
        require(not reply.blocked, "The prompt was flagged by moderation.", status=403)

    def finish(self, reply):
        return reply.finish or ("tool_calls" if reply.calls else "stop")

    def refusal(self, reply):
        return {"content": reply.refusal}

    def frames(self, reply):
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": self.model}
        deltas = [{"role": "assistant", "content": ""}]
        deltas += [{reply.reasoning_field: reply.reasoning}] if reply.reasoning else []
        deltas += [{"content": word} for word in reply.words()]
        deltas += [self.refusal(reply)] if reply.refusal else []
        for index, (id, name, text) in enumerate(reply.raw_calls(self.id_format)):
            function = {"name": name, "arguments": text[:3]}
            deltas.append(
                {"tool_calls": [{"index": index, "id": id, "type": "function", "function": function}]}
            )
            deltas.append({"tool_calls": [{"index": index, "function": {"name": "", "arguments": text[3:]}}]})
        for count, delta in enumerate(deltas):
            so_far = {"usage": _usage(reply, min(count, 3))} if reply.running_usage else {}
            yield sse({**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}], **so_far})
        if reply.stream_error:
            yield sse(self.error(reply.stream_error, reply.error))
            return
        last = {"index": 0, "delta": {"content": ""}, "finish_reason": self.finish(reply)}
        yield sse({**head, "choices": [last], "usage": _usage(reply), "x_groq": {"usage": _usage(reply)}})
        yield "data: [DONE]\n\n"

    def whole(self, reply):
        message = {
            "role": "assistant",
            "content": reply.text,
            **(self.refusal(reply) if reply.refusal else {}),
        }
        if reply.reasoning:
            message[reply.reasoning_field] = reply.reasoning
        if reply.calls:
            message["tool_calls"] = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": text}}
                for id, name, text in reply.raw_calls(self.id_format)
            ]
        choice = {"index": 0, "message": message, "finish_reason": self.finish(reply)}
        head = {"id": f"chatcmpl-{next(serial)}", "object": "chat.completion", "created": 1}
        return {**head, "model": self.model, "choices": [choice], "usage": _usage(reply)}


def _usage(reply, output=3):
    prompt = 5 + reply.cached
    cached = {"prompt_tokens_details": {"cached_tokens": reply.cached}} if reply.cached else {}
    return {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output, **cached}


class OpenAIChat(Chat):
    def check(self):
        super().check()
        self.check_blocks(user=["text", "image_url", "input_audio", "file"], assistant=["text", "refusal"])
        effort, tools = self.request.get("reasoning_effort"), self.request.get("tools") or ()
        openai.check_effort(self.model, effort)
        require(not re.search("-pro|codex", self.model), "This model is only supported in v1/responses.")
        version = openai.version(self.model)
        reasons = effort != "none" if effort else version >= (5, 6)
        unsupported = f"Function tools with reasoning_effort are not supported for {self.model}"
        require(not (tools and reasons and version >= (5, 4)), f"{unsupported}. Use /v1/responses instead.")
        require(len(tools) <= 128, "Invalid 'tools': array too long. The maximum length is 128.")
        for tool in tools:
            openai.check_function(tool["function"])
        if format := (self.request.get("response_format") or {}).get("json_schema"):
            openai.check_schema(format["name"], format["schema"], format.get("strict"))
        for call in self.past_calls():
            require(len(call["id"]) <= 40, "Invalid tool call id: string too long. The maximum length is 40.")
            openai.check_function({"name": call["function"]["name"]})
        for message in self.request["messages"]:
            require(message.get("tool_calls") != [], "Invalid 'tool_calls': empty array.")
            require(message.get("content") != [], "Invalid 'content': empty array.")
            present = message.get("content") is not None or message.get("tool_calls")
            require(present, "Invalid value for 'content': expected a string, got null.")

    def too_long(self, tokens, window):
        limit = f"This model's maximum context length is {window} tokens."
        message = f"{limit} However, your messages resulted in {tokens} tokens."
        return Refused(message, code="context_length_exceeded", param="messages")

    def error(self, status, message, **details):
        return openai.error(status, message, **details)

    def check_prompt(self, reply):
        openai.check_prompt(reply)

    def refusal(self, reply):
        return {"refusal": reply.refusal}


class MistralChat(Chat):
    id_format = "c{:08}"

    def check(self):
        super().check()
        media = ["text", "image_url", "document_url", "file", "input_audio"]
        self.check_blocks(user=media, tool=media, assistant=["text", "thinking", "reference"])
        self.check_no_empty_answer()
        roles = [each["role"] for each in self.request["messages"]]
        for pair in zip(roles[1:], roles, strict=False):
            wrong = pair in {("user", "tool"), ("system", "tool"), ("system", "assistant")}
            require(not wrong, "Unexpected role '{}' after role '{}'".format(*pair))
        require(roles[-1] in ("user", "tool"), f"Expected last role User or Tool but got {roles[-1]}")
        for call in self.past_calls():
            problem = f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9."
            require(re.fullmatch(r"[a-zA-Z0-9]{9}", call["id"]), problem)

    def too_long(self, tokens, window):
        size = f"Prompt contains {tokens} tokens and 0 draft tokens"
        return Refused(f"{size}, too large for model with {window} maximum context length")

    def error(self, status, message, **details):
        kind = "invalid_request_error" if status == 400 else HTTPStatus(min(status, 503)).phrase
        return {"object": "error", "message": message, "type": kind, "param": None, "code": str(status)}

    def frames(self, reply):
        """Mistral reports a failure in mid-stream as a finish reason."""
        if reply.stream_error:
            reply = Reply(**{**vars(reply), "stream_error": None, "finish": "error"})
        return super().frames(reply)


class CompatibleChat(Chat):
    """vLLM, with a chat template like Qwen's."""

    def check(self):
        super().check()
        self.check_blocks(user=["text", "image_url"])
        self.check_no_empty_answer()
        roles = [each["role"] for each in self.request["messages"]]
        require("developer" not in roles, "Unexpected message role.")
        require("system" not in roles[1:], "System message must be at the beginning.")
        require("user" in roles, "No user query found in messages.")
        for call in self.past_calls():  # the template is given the arguments as an object
            arguments = call["function"]["arguments"]
            require(parsed(arguments or "{}") is not None, "A tool call's arguments are not a JSON object.")

    def too_long(self, tokens, window):
        limit = f"This model's maximum context length is {window} tokens."
        return Refused(f"{limit} However, your request has {tokens} input tokens.", type="BadRequestError")

    def frames(self, reply):
        return super().frames(self._under_grammar(reply))

    def whole(self, reply):
        return super().whole(self._under_grammar(reply))

    def _under_grammar(self, reply):
        """A response format binds every token, so the model cannot write a tool call."""
        bound = (self.request.get("response_format") or {}).get("type", "text") != "text"
        return Reply(reply.text or "{}") if bound and reply.calls else reply


def chat(path, headers, request):
    """Tells the service by the model's id, or by the marks of the service's own client."""
    model, is_azure = request["model"], "api-key" in headers or "api-version=" in path
    if is_azure or re.match(r"gpt-\d|o\d|chatgpt", model):
        service = OpenAIChat
    elif re.match(r"(mi[sx]|magis|minis|codes|devs|pix)tral-", model):
        service = MistralChat
    elif model.startswith("grok") or path.startswith(_GROQ) or "openrouter" in headers.get("user-agent", ""):
        service = Chat
    else:
        service = CompatibleChat
    return service(path, headers, request)
