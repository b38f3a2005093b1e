"""The conversation against each provider that is set up. It costs money, so only `make test-live` runs it."""

import os
import uuid

import pytest

from b4run.contract.providers import PROVIDERS
from tests.live import conversation
from tests.support.apps import App
from tests.support.server import Server

# Small models that take tools and images. `B4_LIVE_<PROVIDER>` names another.
MODELS = {
    "anthropic": "claude-haiku-4-5",
    "azure_openai": "gpt-5-mini",
    "bedrock": "global.anthropic.claude-haiku-4-5-20251001-v1:0",
    "google": "gemini-flash-latest",
    "google_vertexai": None,
    "groq": "meta-llama/llama-4-scout-17b-16e-instruct",
    "mistral": "mistral-small-latest",
    "ollama": None,
    "openai": "gpt-5-mini",
    "openrouter": "openai/gpt-5-mini",
    "xai": "grok-4",
}
_OTHER_KEYS = {"bedrock": ("AWS_BEARER_TOKEN_BEDROCK",)}


def chosen_model(id, environment):
    """Ambient cloud credentials are on many machines, so they alone never start a paid run."""
    keys = (*PROVIDERS[id].key_variables, *_OTHER_KEYS.get(id, ()))
    usual = MODELS[id] if any(environment.get(name) for name in keys) else None
    model = environment.get(f"B4_LIVE_{id.upper()}") or usual
    return f"{id}:{model}" if model else None


@pytest.fixture(scope="module", params=sorted(PROVIDERS))
def session(request, tmp_path_factory):
    if not (model := chosen_model(request.param, os.environ)):
        pytest.skip(f"{request.param} has no key, and B4_LIVE_{request.param.upper()} names no model")
    bundle = App(tmp_path_factory.mktemp("app") / "root", conversation.files(model)).build()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("B4_")}
    with Server(bundle, environment) as server:
        yield server, str(uuid.uuid4())


@pytest.mark.parametrize("step", conversation.STEPS)
def test_conversation(session, step):
    step(*session)
