"""Blocking calls in async functions. All of a server's runs share one event loop."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from b4c.analysis.report import Unit
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code

from .body import Body, Definition, Function
from .callees import Callees, is_called, is_model, may_call_app_modules, own_nodes
from .timing import is_caught, script_functions, served_name

_VERBS = "(get|post|put|patch|delete|head|options|request|send|stream)"
_SQL = r"\(\)(\.cursor\(\))?\.(execute|executemany|executescript|commit)"
_HTTP = "Use `httpx.AsyncClient`, and await the call."
_PROCESS = "Use `asyncio.create_subprocess_exec`."
_THREAD = "Run it with `await asyncio.to_thread(...)`."
_CLIENT = "Use the package's async client, and await the call."

# By package: the rest of each blocking name, as `Callees` spells it, and what to use instead.
_BLOCKING = {
    "time": ("sleep", "Use `await asyncio.sleep(...)`."),
    "builtins": ("input", "A server has no terminal. To ask a person, use LangGraph's `interrupt`."),
    "os": (r"system|wait|waitpid|popen\(\)\.read(lines?)?", _PROCESS),
    "subprocess": (
        r"run|call|check_call|check_output|getoutput|getstatusoutput|Popen\(\)\.(wait|communicate)",
        _PROCESS,
    ),
    "requests": (rf"(api\.|(sessions\.)?[Ss]ession\(\)\.)?{_VERBS}", _HTTP),
    "httpx": (rf"(Client\(\)\.)?{_VERBS}", _HTTP),
    "urllib": (r"request\.(urlopen|urlretrieve|build_opener\(\)\.open)", _HTTP),
    "urllib3": (r"(PoolManager\(\)\.)?request", _HTTP),
    "http": (r"client\.HTTPS?Connection\(\)\.(request|getresponse)", _HTTP),
    "socket": ("create_connection", "Use `asyncio.open_connection`."),
    "smtplib": (r"SMTP(_SSL)?\(\)\.(login|sendmail|send_message)", _THREAD),
    "sqlite3": (rf"(connect|Connection){_SQL}", "Use `aiosqlite`, and await the call."),
    "psycopg": (rf"(Connection\.)?connect({_SQL})?|Connection{_SQL}", "Use `psycopg.AsyncConnection`."),
    "psycopg2": (rf"connect({_SQL})?", "Use `psycopg.AsyncConnection`."),
    "pymysql": (rf"connect({_SQL})?", _THREAD),
    "mysql": (rf"connector\.connect({_SQL})?", _THREAD),
    "sqlalchemy": (
        r"create_engine\(\)\.(connect|begin)(\(\)\.execute)?"
        r"|orm\.(Session|sessionmaker\(\))\(\)\.(execute|scalars?|get|commit)",
        "Use `sqlalchemy.ext.asyncio`.",
    ),
    "redis": (
        r"(Redis|StrictRedis|(Redis\.)?from_url)\(\)\."
        r"([hm]?[gs]et|hgetall|setex|delete|exists|expire|incr|keys|ping|publish|b?[lr]pop|[lr]push|lrange)",
        "Use `redis.asyncio`, and await the call.",
    ),
    "pymongo": (
        r"MongoClient\(\).+\.(find_one\w*|(insert|update|delete|replace)_(one|many)|aggregate|count_documents)",
        "Use `pymongo.AsyncMongoClient`, and await the call.",
    ),
    "boto3": (
        r"((session\.)?Session\(\)\.)?client\(\)\."
        r"(?!generate_presigned|get_paginator|get_waiter|can_paginate|close)\w+",
        _THREAD,
    ),
    "openai": (r"((Azure)?OpenAI\(\)\.)?([a-z_]+\.)+(create|parse|generate|retrieve|list)", _CLIENT),
    "anthropic": (r"Anthropic(Bedrock|Vertex)?\(\)\.(\w+\.)+(create|parse|stream|count_tokens)", _CLIENT),
    "google": (r"genai\.Client\(\)\.models\.(generate|embed)_\w+", "Use the client's `aio`, and await it."),
    "langchain_openai": (r"(Azure)?OpenAIEmbeddings\(\)\.embed_\w+", "Await its `aembed_` method."),
    "tavily": (r"TavilyClient\(\)\.(search|extract|crawl)", _CLIENT),
    "b4run": (r"client\.Client\(\)\.(?!close)\w+", "Use `AsyncClient`, and await the call."),
}
_MODEL_METHODS = ("invoke", "batch", "stream")
# Most files that import these call nothing of them that blocks.
_ONLY_WITH = {"b4run": "client", "langchain_openai": "embed_"}
_RUNNERS = ("asyncio.run", "anyio.run", "trio.run", "uvloop.run")
_MAX_DEPTH = 8  # of helpers that call helpers


class _Blocker(NamedTuple):
    name: str
    instead: str
    file: str
    line: int


def read_blocking_calls(body: Body, unit: Unit) -> Iterator[Diagnostic]:
    if "async def" not in body.text or not _may_block(body):
        return
    finder = _Finder()
    for function in _served_functions(body, unit):
        lines = set()
        for call in (each for each in own_nodes(function) if isinstance(each, ast.Call)):
            if _starts_loop(body, call):
                message = "`asyncio.run` cannot start an event loop inside an async function"
                yield body.diagnostic(Code.BLOCKING_CALL, call.func, message, "Use `await` instead.")
            if call.lineno in lines or not (found := finder.blocker(body, call, 0)):
                continue
            lines.add(call.lineno)
            what, instead = f"`{found.name}`", found.instead
            if isinstance(helper := finder.callees.of(body, call.func), Definition):
                name = getattr(helper.node, "name", "")
                what, instead = f"`{name}` calls {what} ({found.file}:{found.line}), which", _THREAD
            message = f"{what} blocks the event loop, so every other run waits for `{function.name}`"
            yield body.diagnostic(Code.BLOCKING_CALL, call.func, message, instead + _or_sync(unit, function))


def _starts_loop(body: Body, call: ast.Call) -> bool:
    return body.resolve(call.func) == "asyncio.run" and not is_caught(body, call, ("RuntimeError",))


def _or_sync(unit: Unit, function: ast.AsyncFunctionDef) -> str:
    is_tool = unit.role == "tool" and unit.file.endswith(f"/{function.name}.py")
    return " Or make the tool a plain `def`, which runs in a thread." if is_tool else ""


def _may_block(body: Body) -> bool:
    if "asyncio.run(" in body.text:
        return True
    for each in body.bodies.modules.source(body.file).imports:
        package = each.module.partition(".")[0]
        if package in _BLOCKING and _ONLY_WITH.get(package, "") in body.text:
            return True
    return any(is_called(body.text, name) for name in ("input", *_MODEL_METHODS)) or may_call_app_modules(
        body
    )


def _served_functions(body: Body, unit: Unit) -> list[ast.AsyncFunctionDef]:
    """Nobody waits during start-up, and `asyncio.run` gives a function a loop of its own."""
    apart, spawned = set(), set()
    for node in body.parents:
        match node:
            case ast.Call(starter, [ast.Call(ast.Name(name)) | ast.Name(name), *_]):
                if body.resolve(starter) in _RUNNERS or getattr(starter, "attr", "") == "run_until_complete":
                    apart.add(name)
                elif getattr(starter, "attr", getattr(starter, "id", "")) == "create_task":
                    spawned.add(name)
    functions = (each for each in body.parents if isinstance(each, ast.AsyncFunctionDef))
    if unit.role == "lifespan":
        return [each for each in functions if each.name in spawned]
    scripted = script_functions(body, unit)
    apart.add("lifespan")
    apart.discard(served_name(unit) or "")
    return [each for each in functions if each.name not in apart and each not in scripted]


class _Finder:
    def __init__(self) -> None:
        self.callees = Callees()
        self._helpers: dict[Function, _Blocker | None] = {}

    def blocker(self, body: Body, call: ast.Call, depth: int) -> _Blocker | None:
        match self.callees.of(body, call.func):
            # An object that is awaited is async, whatever its annotation says.
            case str(name) if "()" not in name or not isinstance(body.parents[call], ast.Await):
                if instead := _instead_of(name):
                    shown = ast.unparse(call.func) if "()" in name else name.removeprefix("builtins.")
                    shown = shown if len(shown) < 60 else name.rpartition(".")[2]
                    return _Blocker(shown, instead, body.file, call.lineno)
            case Definition(home, ast.FunctionDef() as helper) if depth < _MAX_DEPTH:
                if helper not in self._helpers:
                    self._helpers[helper] = None  # for a cycle
                    self._helpers[helper] = self._within(home, helper, depth + 1)
                return self._helpers[helper]
        return None

    def _within(self, body: Body, helper: ast.FunctionDef, depth: int) -> _Blocker | None:
        nodes = list(own_nodes(helper))
        # A helper that sets a global usually connects once, and is quick from then on.
        if not self.callees.is_plain(body, helper) or any(isinstance(each, ast.Global) for each in nodes):
            return None
        calls = (each for each in nodes if isinstance(each, ast.Call))
        return next(filter(None, (self.blocker(body, each, depth) for each in calls)), None)


def _instead_of(name: str) -> str | None:
    owner, _, method = name.rpartition(".")
    if method in _MODEL_METHODS and is_model(owner):
        return f"Use `a{method}`, with `{'async for' if method == 'stream' else 'await'}`."
    package, _, rest = name.partition(".")
    return (
        _BLOCKING[package][1] if package in _BLOCKING and re.fullmatch(_BLOCKING[package][0], rest) else None
    )
