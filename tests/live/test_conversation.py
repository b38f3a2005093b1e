"""Keeps the live tests in working order, by playing a model that gets their conversation right."""

import json

import pytest

from b4run.contract.providers import PROVIDERS
from tests.live import conversation
from tests.live.real_providers import MODELS, chosen_model
from tests.support.model import Reply, calls, says
from tests.support.server import Server


def test_the_conversation(make_app, model, thread):
    model.plays(
        says("Hello Ingrid"),
        calls("locker_number", city="Paris"),
        says("It is 4817"),
        Reply(calls=[("locker_number", {"city": "Oslo"}), ("locker_number", {"city": "Lima"})]),
        says("Oslo has 2093"),
        calls("locker_number", city="Paris"),
        says('{"city": "Paris", "number": 4817}'),
        says('{"city": "Oslo", "number": 2093}'),
        says("Red."),
        says("Ingrid"),
        says("one " * 500, pause=0.1),
        says("Goodbye"),
    )
    with Server(make_app(conversation.files("gpt-5-mini")).build(), model.env) as server:
        for step in conversation.STEPS:
            step(server, thread)
    assert not model.replies and not model.refusals
    assert "data:image/png;base64,iVBOR" in json.dumps(model.requests[-1])


def test_every_provider_is_tried_once_it_is_set_up():
    assert MODELS.keys() == PROVIDERS.keys()
    assert [chosen_model(id, {}) for id in PROVIDERS] == [None] * len(PROVIDERS)


@pytest.mark.parametrize(
    ("id", "environment", "expected"),
    [
        ("openai", {"OPENAI_API_KEY": "k"}, "openai:gpt-5-mini"),
        ("openai", {"OPENAI_API_KEY": "k", "B4_LIVE_OPENAI": "o3"}, "openai:o3"),
        ("ollama", {"B4_LIVE_OLLAMA": "qwen3:8b"}, "ollama:qwen3:8b"),
    ],
)
def test_the_model_that_is_tried(id, environment, expected):
    assert chosen_model(id, environment) == expected
