"""What a test tells the model to answer. Each protocol puts it in its own words."""

import itertools
import json
from dataclasses import dataclass, field

serial = itertools.count(1)


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments as a dict or as raw text[, id])
    reasoning: str = ""
    reasoning_field: str = "reasoning_content"  # or "reasoning"; on chat completions
    finish: str | None = None  # "length" and "content_filter" are translated; any other is sent as it is
    refusal: str = ""  # the model declines, in these words
    blocked: bool = False  # the prompt is stopped before the model sees it
    cached: int = 0  # input tokens read from the cache, on top of the usual 5
    running_usage: bool = False  # every chunk holds the total so far; on chat completions
    status: int = 200
    error: str = "scripted failure"
    body: dict | str | None = None  # the whole body of a failure, in place of the provider's usual one
    stream_error: int | None = None  # after the content comes an error like this status, and no ending
    headers: dict = field(default_factory=dict)
    hang_up_after: int | None = None  # this many frames
    ends_after: int | None = None  # this many frames, and then the body ends in good order
    pause: float = 0  # seconds between frames

    def words(self):
        return [" " * bool(index) + word for index, word in enumerate(self.text.split(" ")) if self.text]

    def raw_calls(self, id_format="call_{}"):
        for name, arguments, *id in self.calls:
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            yield id[0] if id else id_format.format(next(serial)), name, text


def says(text, **options):
    return Reply(text, **options)


def calls(tool, /, **arguments):
    return Reply(calls=[(tool, arguments)])


def fails(status, **options):
    return Reply(status=status, **options)
