"""The providers that the compiler finds in `model` and `fallback`, and what verify says of them."""

import json

import pytest

from b4run.contract.codes import Code
from tests.support.clouds import NO_AMBIENT_CREDENTIALS
from tests.support.compiler import diagnostics, emitted, ir_of

AZURE = "from langchain_openai import AzureChatOpenAI"
GOOGLE = "from langchain_google_genai import ChatGoogleGenerativeAI as Gemini"
INIT = "from langchain.chat_models import init_chat_model"


@pytest.fixture
def app_of(make_app):
    def make(options, imports=""):
        source = f"import os\n{imports}\nfrom b4run import Agent\nagent = Agent({options})\n"
        return make_app({"src/app/a/index.py": source})

    return make


@pytest.mark.parametrize(
    ("options", "imports", "providers"),
    [
        ('model="bedrock_converse:amazon.nova-pro-v1:0"', "", "bedrock"),
        ('model="gemini-2.5-pro", provider="google_vertexai"', "", "google_vertexai"),
        ('model=AzureChatOpenAI(model="d")', AZURE, "azure_openai"),
        ("model=Mine()", f"{AZURE}\nclass Mine(AzureChatOpenAI): ...", "azure_openai"),
        ('model=ChatOpenAI(model="d")', "from langchain_openai import ChatOpenAI", "openai"),
        ('model=ChatBedrock(model="m")', "from langchain_aws import ChatBedrock", "bedrock"),
        ('model=Gemini(model="m")', GOOGLE, "google"),
        ('model=Gemini(model="m", project="p")', GOOGLE, "google_vertexai"),
        ('model=init_chat_model("azure_openai:d")', INIT, "azure_openai"),
        ('model="gpt-5", fallback=["claude-opus-4-6", "bedrock:m"]', "", "anthropic bedrock openai"),
        ('model="groq:a", fallback=("b",)', "", "groq"),
        ('model="grok-4", fallback=[AzureChatOpenAI(model="d")]', AZURE, "azure_openai xai"),
    ],
)
def test_the_providers_in_use(app_of, options, imports, providers):
    assert ir_of(app_of(options, imports)).providers == tuple(providers.split())


def test_a_fallbacks_package_is_required(app_of):
    required = emitted(app_of('model="gpt-5", fallback=["bedrock:m"]'))["requirements.txt"]
    assert "\nlangchain-aws>=" in required and "\nlangchain-openai>=" in required


@pytest.mark.parametrize(
    ("options", "imports", "codes"),
    [
        ('model="gpt-5", fallback=["claude-opus-4-6", "gpt-5-mini"]', "", []),
        ('model="gpt-5", fallback=["claude-opsu-4-6"]', "", [Code.UNKNOWN_MODEL]),
        ('model="gpt-5", fallback=["antropic:claude-opus-4-6"]', "", [Code.UNKNOWN_MODEL]),
        ('model="gpt-5", fallback=["groq:"]', "", [Code.AGENT_OPTION]),
        ('model="openai:a", fallback=["b"], model_options={"base_url": "u"}', "", []),
        ('model="gpt-5", fallback=["grok-0"], model_options={"base_url": "u"}', "", [Code.UNKNOWN_MODEL]),
        ('model=os.environ["M"], provider="groq", fallback=["b"]', "", []),
        ('model="gpt-5", fallback=[os.environ["M"]]', "", [Code.HIDDEN_PROVIDER]),
        ('model="gpt-5", fallback=os.environ["M"].split()', "", [Code.HIDDEN_PROVIDER]),
        ('model=init_chat_model("google_vertexai:m")', INIT, [Code.UNDECLARED, Code.HIDDEN_PROVIDER]),
    ],
)
def test_diagnostics(app_of, options, imports, codes):
    assert [each.code for each in diagnostics(app_of(options, imports))] == codes


def test_verify_checks_each_fallback(app_of):
    app = app_of(
        'model="gpt-5", model_options={"api_key": "k"}, '
        'fallback=["gpt-5-mini", "claude-opus-4-6", "azure_openai:d", "bedrock:m", "google_vertexai:m"]'
    )

    def report(**variables):
        return json.dumps(
            json.loads(app.b4c("verify", "--json", env=NO_AMBIENT_CREDENTIALS | variables).stdout)
        )

    bare = report()
    assert all(
        f"{name} is not set" in bare for name in ("ANTHROPIC_API_KEY", "AZURE_OPENAI_ENDPOINT", "AWS_REGION")
    )
    assert "OPENAI_API_KEY" not in bare
    whole = report(ANTHROPIC_API_KEY="k", AZURE_OPENAI_ENDPOINT="e", AZURE_OPENAI_API_KEY="k", AWS_REGION="r")
    assert "is not set" not in whole and "bedrock finds its credentials" in whole
