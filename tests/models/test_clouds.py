"""Azure OpenAI, Bedrock and Vertex AI. Each one's real package calls a stand-in, with made-up credentials."""

import asyncio
import json
import os

import pytest
from google.oauth2.credentials import Credentials

from b4c.testing.models import Models, prepare, script
from b4run import Agent
from b4run.contract.providers import PROVIDERS, provider_of_instance
from b4run.errors import B4Error
from b4run.models import Model
from b4run.models.providers import check_key, create_model
from tests.support import clouds as made_up
from tests.support.clouds import NO_AMBIENT_CREDENTIALS, Clouds, breaks_off
from tests.support.model import Reply, calls, fails, says
from tests.support.server import Server, answer, user

CLAUDE = "eu.anthropic.claude-haiku-4-5-20251001-v1:0"
MODELS = {
    "azure_openai": "azure_openai:my-deployment",
    "bedrock": f"bedrock:{CLAUDE}",
    "google_vertexai": "google_vertexai:gemini-2.5-flash",
}
VERTEX = f"""model_options={{
    "base_url": os.environ["AWS_ENDPOINT_URL"], "project": "made-up-project", "location": "europe-west4",
    "credentials": Credentials("{made_up.GOOGLE_TOKEN}"),
}}"""


def route(model, options=""):
    return f"""import os
from google.oauth2.credentials import Credentials
from pydantic import BaseModel
from b4run import Agent

class Verdict(BaseModel):
    score: int

agent = Agent(
    model={model!r}, system_prompt="Help.", retry={{"max_attempts": 2, "base_delay_seconds": 0}},
    {options} {VERTEX if "vertex" in model else ""}
)
"""


FILES = {
    **{f"src/app/{id}/index.py": route(model) for id, model in MODELS.items()},
    **{
        f"src/app/{id}/json/index.py": route(model, "response_format=Verdict,")
        for id, model in MODELS.items()
    },
    "src/app/unstreamed/index.py": route("bedrock:maker.new-model-v1:0"),
    "src/app/both/index.py": route(MODELS["bedrock"], f"fallback=[{MODELS['azure_openai']!r}]"),
    "src/tools/pick.py": 'def pick(size: int) -> str:\n    """Pick a size."""\n    return f"size {size}"\n',
}
every_cloud = pytest.mark.parametrize("id", MODELS)


@pytest.fixture(scope="module")
def scripted():
    with Clouds() as running:
        yield running


@pytest.fixture(scope="module")
def server(bundle, scripted):
    with Server(bundle, scripted.environment) as running:
        yield running


@pytest.fixture
def variables(monkeypatch):
    """Takes this machine's own settings away, and returns a function that sets others."""
    for name in [*os.environ]:
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "GEMINI_", "OPENAI_")):
            monkeypatch.delenv(name)
    monkeypatch.setattr("boto3.DEFAULT_SESSION", None)
    # It reads NO_GCE_CHECK only once, when it is imported.
    monkeypatch.setattr("google.auth.compute_engine._metadata._NO_GCE_CHECK", True)

    def set_all(**values):
        for name, value in values.items():
            monkeypatch.setenv(name, value)

    set_all(**NO_AMBIENT_CREDENTIALS)
    return set_all


def make(id, **options):
    check_key(PROVIDERS[id], options)
    return create_model(PROVIDERS[id], MODELS[id].partition(":")[2], options)


@every_cloud
def test_two_turns_with_tools(server, model, thread, id):
    model.plays(Reply(calls=[("pick", {"size": 1}), ("pick", {"size": 2})]), says("Two sizes"), says("Bye"))
    events = server.stream(f"/{id}#agent", user(), thread)
    assert events.named("chunk") == ["Two", " sizes"], events.output
    assert sorted(each["content"] for each in events.results) == ["size 1", "size 2"]
    usage = [(each["provider"], each["usage_metadata"]["input_tokens"]) for each in events.named("usage")]
    assert usage == [(id, 5)] * 2
    assert server.stream(f"/{id}#agent", user("More"), thread).named("chunk") == ["Bye"]
    assert "size 2" in json.dumps(model.requests[2])
    address = {
        "azure_openai": "/openai/deployments/my-deployment/chat/completions?api-version=",
        "bedrock": "/model/eu.anthropic.claude-haiku-4-5-20251001-v1%3A0/converse-stream",
        "google_vertexai": "/projects/made-up-project/locations/europe-west4/publishers/google/",
    }
    assert address[id] in model.seen[0][0]


@every_cloud
def test_structured_output(server, model, id):
    model.plays(calls("Verdict", score=3))
    assert server.wait(f"/{id}/json#agent", user())["structured_response"] == {"score": 3}


@every_cloud
@pytest.mark.parametrize(("status", "attempts"), [(503, 2), (429, 2), (403, 1), (400, 1)])
def test_only_the_agent_retries_and_only_what_is_transient(server, model, id, status, attempts):
    model.plays(*[fails(status)] * 3)
    assert (server.post_run(f"/{id}#agent", user()).status_code, len(model.requests)) == (500, attempts)


@pytest.mark.parametrize(
    "mishap",
    [breaks_off("throttlingException"), breaks_off("modelStreamErrorException"), says("Hi", ends_after=1)],
)
def test_bedrock_is_asked_again_when_its_stream_breaks(server, model, mishap):
    model.plays(mishap, says("Back"))
    assert server.stream("/bedrock#agent", user()).named("chunk") == ["Back"]


@pytest.mark.parametrize("reason", ["max_tokens", "guardrail_intervened", "content_filtered"])
def test_no_tool_runs_after_bedrock_stops_short(server, model, reason):
    model.plays(*[Reply(calls=[("pick", {"size": 1})], finish=reason)] * 3)
    events = server.stream("/bedrock#agent", user())
    assert "size 1" not in [each["content"] for each in events.results]
    assert reason in json.dumps(events.output["error"])


def test_a_bedrock_model_that_langchain_does_not_stream(server, model):
    model.plays(calls("pick", size=1), says("One size"))
    assert answer(server.wait("/unstreamed#agent", user())) == "One size"


def test_one_cloud_stands_in_for_another(server, model):
    model.plays(calls("pick", size=1), fails(503), fails(503), says("From Azure"))
    assert answer(server.wait("/both#agent", user())) == "From Azure"
    assert [path.split("/")[1] for path, _ in model.seen] == ["model"] * 3 + ["openai"]


def test_azure_never_gets_openais_key_or_address(model, variables):
    variables(AZURE_OPENAI_ENDPOINT=model.url, OPENAI_API_KEY="sk-openai", OPENAI_API_BASE=f"{model.url}/v1")
    with pytest.raises(B4Error, match="AZURE_OPENAI_API_KEY is not set"):
        make("azure_openai")
    assert make("azure_openai", azure_ad_token_provider=lambda: made_up.AZURE_TOKEN).invoke("Hi").text == "ok"
    variables(AZURE_OPENAI_AD_TOKEN=made_up.AZURE_TOKEN, OPENAI_API_VERSION="2024-10-21")
    assert make("azure_openai").invoke("Hi").text == "ok"
    assert model.seen[-1][0].endswith("api-version=2024-10-21")
    assert not any("sk-openai" in str(headers) for _, headers in model.seen)


@pytest.mark.parametrize("name", ["GOOGLE_API_KEY", "GEMINI_API_KEY"])
def test_vertex_never_signs_in_with_geminis_key(variables, monkeypatch, name):
    variables(**{name: "geminis-key"})
    with pytest.raises(B4Error, match="needs a project and credentials"):
        make("google_vertexai")
    with pytest.raises(B4Error, match="prefers the other key"):
        make("google_vertexai", api_key="own-key")
    assert make("google_vertexai", api_key="geminis-key").client._api_client.api_key == "geminis-key"
    monkeypatch.setattr("google.auth.default", lambda **_: (Credentials(made_up.GOOGLE_TOKEN), "found"))
    client = make("google_vertexai").client._api_client
    assert (client.api_key, client.project, client.location) == (None, "found", "global")


def test_bedrock_takes_a_profile(model, variables, tmp_path):
    keys = f"aws_access_key_id = {made_up.AWS_KEY_ID}\naws_secret_access_key = {made_up.AWS_SECRET}"
    (tmp_path / "config").write_text(f"[profile work]\nregion = eu-north-1\n{keys}\n")
    variables(AWS_ENDPOINT_URL=model.url, AWS_CONFIG_FILE=str(tmp_path / "config"))
    assert make("bedrock", credentials_profile_name="work").invoke("Hi").text == "ok"
    assert "/eu-north-1/bedrock/" in model.seen[0][1]["authorization"]
    chat = make("bedrock", credentials_profile_name="work")
    assert chat.client.meta.config.read_timeout == 300


@pytest.mark.parametrize(
    ("id", "options", "words"),
    [
        ("azure_openai", {"api_key": "k"}, "AZURE_OPENAI_ENDPOINT is not set"),
        ("bedrock", {}, "AWS_REGION is not set"),
        ("bedrock", {"credentials_profile_name": "gone"}, r"profile \(gone\) could not be found"),
        ("google_vertexai", {}, "Set GOOGLE_CLOUD_PROJECT"),
    ],
)
def test_a_missing_setting_is_named(variables, id, options, words):
    with pytest.raises(B4Error, match=words):
        make(id, **options)


@every_cloud
def test_an_instance_is_told_from_the_other_provider_of_its_package(model, variables, id):
    variables(**model.environment)
    options = {"credentials": Credentials(made_up.GOOGLE_TOKEN)} if id == "google_vertexai" else {}
    assert provider_of_instance(make(id, **options)).id == id
    for other in ("openai", "google"):
        assert provider_of_instance(create_model(PROVIDERS[other], "m", {"api_key": "k"})).id == other


@every_cloud
def test_replay_needs_no_setting_and_its_placeholders_never_go_live(model, variables, id):
    undo = prepare("replay")
    try:
        made = Model(Agent(model=MODELS[id], model_options={"base_url": f"{model.url}/openai"}))
        bare = Model(Agent(model=MODELS[id]))
        with Models(script().user("Hi").replies("Hello")).active():
            for each in (made, bare):
                asyncio.run(each.prepare([]))
            assert bare.chat.invoke("Hi").text == "Hello"
        with Models(mode="live").active(), pytest.raises(B4Error, match=r"(?i)live (and|or) record"):
            made.chat.invoke("Hi")
    finally:
        undo()
    assert not model.seen
