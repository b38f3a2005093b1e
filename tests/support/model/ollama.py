"""Ollama's chat API."""

import json

from .protocol import Protocol, Refused, parsed, require


class Ollama(Protocol):
    def check(self):
        for message in self.request["messages"]:
            require(isinstance(message.get("content", ""), str), "cannot unmarshal content into a string")

    def too_long(self, tokens, window):
        """By default the server cuts the prompt, and answers as if nothing had happened."""
        if self.request.get("truncate") is False:
            return Refused("the input length exceeds the context length")
        return None

    def error(self, status, message):
        return {"error": message}

    def _body(self, ending=None, **message):
        message = {"role": "assistant", "content": "", **message}
        end = {"done_reason": ending, "prompt_eval_count": 5, "eval_count": 3} if ending else {}
        return {"model": self.model, "message": message, "done": bool(ending), **end}

    def whole(self, reply):
        return self._body(
            reply.finish or "stop", content=reply.text + reply.refusal, tool_calls=_calls(reply)
        )

    def frames(self, reply):
        lines = [self._body(thinking=reply.reasoning)] if reply.reasoning else []
        lines += [self._body(content=word) for word in [*reply.words(), reply.refusal] if word]
        lines += [self._body(tool_calls=[call]) for call in _calls(reply)]
        lines.append({"error": reply.error} if reply.stream_error else self._body(reply.finish or "stop"))
        return [json.dumps(each) + "\n" for each in lines]


def _calls(reply):
    """The server parses the arguments itself, and delivers only the calls that it could read."""
    calls = [{"function": {"name": name, "arguments": parsed(text)}} for _, name, text in reply.raw_calls()]
    return [each for each in calls if each["function"]["arguments"] is not None]
