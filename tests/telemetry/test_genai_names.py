"""Each provider's real LangChain class is reported under the name that the GenAI conventions give it."""

import pytest
from google.oauth2.credentials import Credentials
from langchain_core.callbacks import BaseCallbackHandler
from opentelemetry.semconv._incubating.attributes.gen_ai_attributes import GenAiProviderNameValues as Names

from b4run.contract.providers import PROVIDERS
from b4run.models.providers import create_model
from b4run.telemetry.genai import request_attributes
from tests.support.clouds import NO_AMBIENT_CREDENTIALS

NAMES = {
    "anthropic": Names.ANTHROPIC.value,
    "azure_openai": Names.AZURE_AI_OPENAI.value,
    "bedrock": Names.AWS_BEDROCK.value,
    "google": Names.GCP_GEMINI.value,
    "google_vertexai": Names.GCP_VERTEX_AI.value,
    "groq": Names.GROQ.value,
    "mistral": Names.MISTRAL_AI.value,
    "ollama": "ollama",
    "openai": Names.OPENAI.value,
    "openrouter": "openrouter",
    "xai": Names.X_AI.value,
}
VERTEX = {"project": "made-up", "credentials": Credentials("made-up")}


class Started(Exception):
    pass


class StopsTheCall(BaseCallbackHandler):
    raise_error = True

    def on_chat_model_start(self, serialized, messages, *, metadata, **run):
        raise Started(request_attributes(metadata, serialized.get("kwargs") or {}))


@pytest.mark.parametrize(
    ("provider", "options", "name"),
    [
        *((id, VERTEX if id == "google_vertexai" else {}, NAMES[id]) for id in PROVIDERS),
        ("google", VERTEX, Names.GCP_VERTEX_AI.value),
    ],
)
def test_provider_names(provider, options, name, model, monkeypatch):
    made_up = (*PROVIDERS[provider].key_variables[:1], "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
    places = {"AWS_REGION": "eu-west-1", "AZURE_OPENAI_ENDPOINT": model.url}
    for variable, value in {**NO_AMBIENT_CREDENTIALS, **dict.fromkeys(made_up, "made-up"), **places}.items():
        monkeypatch.setenv(variable, value)
    address = {} if provider == "azure_openai" else {"base_url": model.url}
    chat = create_model(PROVIDERS[provider], "amazon.some-model", options | address)
    with pytest.raises(Started) as started:
        chat.invoke("Hello", {"callbacks": [StopsTheCall()]})
    [attributes] = started.value.args
    assert attributes["gen_ai.provider.name"] == name
    assert attributes["gen_ai.request.model"] == "amazon.some-model"
