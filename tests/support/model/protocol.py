"""What the protocols have in common."""

import json
import re

_IMAGE_TOKENS = 800
_IMAGE = re.compile(r'(?:;base64,|"data": "|"images": \[")[\w+/=-]+')


class Refused(Exception):
    def __init__(self, message, status=400, **details):
        super().__init__(message)
        self.status = status
        self.details = details


class Protocol:
    """One request, as the provider that it is addressed to sees it."""

    def __init__(self, path, headers, request):
        self.path = path
        self.headers = headers
        self.request = request
        self.model = request.get("model", "")
        self.streams = bool(request.get("stream"))

    def check(self):
        """Raises `Refused` if the request breaks a rule."""
        raise NotImplementedError

    def too_long(self, tokens, window):
        """The `Refused` for a request that is larger than the window."""
        raise NotImplementedError

    def error(self, status, message, **details):
        """The body of a failure."""
        raise NotImplementedError

    def frames(self, reply):
        raise NotImplementedError

    def whole(self, reply):
        """The body of an answer that is not streamed."""
        raise NotImplementedError

    def check_prompt(self, reply):
        """Raises `Refused` where a blocked prompt is an HTTP error."""

    def offered(self):
        return [tool.get("function", tool)["name"] for tool in self.request.get("tools") or ()]

    def said(self, *roles):
        """The text of each message in these roles."""
        return [text_of(each.get("content")) for each in self.request["messages"] if each["role"] in roles]


def require(condition, message, **details):
    if not condition:
        raise Refused(message, **details)


def count_tokens(request):
    """Four characters make a token, and an image has a flat price."""
    text, images = _IMAGE.subn("", json.dumps(request, ensure_ascii=False))
    return len(text) // 4 + images * _IMAGE_TOKENS


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def text_of(content):
    return "".join(each.get("text", "") for each in blocks_of(content))


def objects_in(value):
    """Every JSON object in the value, at any depth."""
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from objects_in(each)


def parsed(arguments):
    """A call's arguments as an object, or None if they are not one."""
    try:
        value = json.loads(arguments)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def sse(data, event=None):
    return (f"event: {event}\n" if event else "") + f"data: {json.dumps(data)}\n\n"
