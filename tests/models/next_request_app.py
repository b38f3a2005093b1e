"""The app that test_next_request.py plays against, in three releases, and the model behind it."""

from tests.support.model import Model, calls, says

# The model, and the path of its API.
PROVIDERS = {
    "chat": ("gpt-5-mini", "/v1"),
    "responses": ("gpt-5.6", "/v1"),
    "sonnet": ("claude-sonnet-4-6", ""),
    "fable": ("claude-fable-5-1", ""),
    "gemini": ("gemini-3-flash-preview", ""),
    "mistral": ("mistral-large-latest", "/v1"),
    "vllm": ("openai:Qwen/Qwen3-32B", "/v1"),
    "groq": ("groq:openai/gpt-oss-20b", ""),
    "ollama": ("ollama:gpt-oss:20b", ""),
}
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="

_TOOLS = {
    "echo": "def echo(text: str = '', span: tuple[int, int] = (0, 1)) -> str:\n    return text\n",
    "refund": "def refund(cents: int) -> int:\n    return cents\n",
    "crash": "def crash() -> str:\n    raise ValueError\n",
    "dump": "def dump(words: int) -> str:\n    return 'row ' * words\n",
    "photo": f"""
        def photo() -> list[dict]:
            return [{{"type": "image", "base64": "{PIXEL}", "mime_type": "image/png"}}]
    """,
    "hold": '''
        import asyncio
        from pathlib import Path

        async def hold(path: str) -> str:
            """Makes the file and never returns, unless the file was there."""
            if not Path(path).exists():
                Path(path).touch()
                await asyncio.Event().wait()
            return "released"
    ''',
    "wipe": '''
        import os
        from pathlib import Path

        def wipe(folder: str = "all") -> str:
            """Only answers that must not be acted on call this."""
            Path(os.environ["WIPED"]).touch()
            return folder
    ''',
}


def _route(provider, prompt, approve, structured):
    model, path = PROVIDERS[provider]
    key = {} if provider == "ollama" else {"api_key": "scripted-key"}
    return f"""
        import os
        from pydantic import BaseModel
        from b4run import Agent

        class Verdict(BaseModel):
            score: int

        agent = Agent(
            model={model!r}, system_prompt={prompt!r}, reasoning={{"effort": "low"}},
            model_options={{"base_url": os.environ["MODEL_URL"] + {path!r}, **{key!r}}},
            retry={{"max_attempts": 2, "base_delay_seconds": 0}}, tools={{"approve": {approve!r}}},
            response_format={"Verdict" if structured else None},
        )
    """


def _release(prompt, own_tool, providers):
    tools = {**_TOOLS, own_tool: f"def {own_tool}(cents: int) -> int:\n    return cents\n"}
    files = {f"src/tools/{name}.py": source for name, source in tools.items()}
    for name, provider in zip(PROVIDERS, providers, strict=True):
        for folder in (name, f"{name}_json"):
            files[f"src/app/{folder}/index.py"] = _route(
                provider, prompt, ["refund", own_tool], folder != name
            )
            files[f"src/app/{folder}/plan.md"] = "- [ ] Help\n"
    return files


_NAMES = list(PROVIDERS)
RELEASES = [
    _release("Help.", "credit", _NAMES),
    _release("Help kindly.", "voucher", _NAMES),  # a new prompt, a tool removed and a tool added
    _release("Help kindly.", "voucher", _NAMES[3:] + _NAMES[:3]),  # every route has another provider
]


class Obliging(Model):
    """Past its script it ends the turn, in the format that is asked for. A summary uses up no reply."""

    def next_reply(self, request):
        offered = request.protocol.offered()
        formatted = "Verdict" in str([request.get("response_format"), request.get("text")])
        if "echo" in offered and self.replies:
            return self.replies.popleft()
        if "Verdict" in offered:
            return calls("Verdict", score=1)
        return says('{"score": 1}' if formatted else "ok", reasoning="Nothing is left to do.")
