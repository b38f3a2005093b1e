"""Blocking calls, and coroutines that are never awaited. `[[wrong|right]]` marks each mistake."""

import pytest

from tests.support.apps import agent
from tests.support.twins import assert_silent, assert_twins, findings

CODES = ("B4_W1113", "B4_W1114")
FILE, LIB = "src/lib/work.py", "src/lib/util.py"
BASE = {"src/app/hello/index.py": agent()}
SAVE = "async def save(x=1):\n    return x\n"
FETCH = "import requests\ndef fetch():\n    return get()\ndef get():\n    return requests.get('u')\n"
STORE = "class Store:\n    async def save(self): ...\n    def peek(self): ...\n"
MODEL = "from langchain_openai import ChatOpenAI\nmodel = ChatOpenAI()"
LIFESPAN = (
    "import asyncio, contextlib, time\n{}\n@contextlib.asynccontextmanager\n"
    "async def lifespan():\n    {}\n    yield\n"
)


def work(head, *lines, lib=None, signature=""):
    text = f"{head}\nasync def work({signature}):\n" + "".join(f"    {line}\n" for line in lines)
    return {FILE: text} | ({LIB: lib} if lib else {})


BLOCKING = {
    "sleep": work("import asyncio, time", "[[time|await asyncio]].sleep(1)"),
    "renamed": work("from time import sleep as nap", "[[nap(1)|nap]]"),
    "imported inside": work("", "import requests as r", "return r.[[get|Request]]('u').json()"),
    "session": work("import requests", "with requests.Session() as s:", "    s.[[post('u')|close()]]"),
    "httpx": work("import httpx", "return [httpx.[[get|URL]](u) for u in 'ab']"),
    "annotated": work("import httpx", "c.[[get('u')|build_request()]]", signature="c: 'httpx.Client'"),
    "urllib": work("import urllib.request", "urllib.request.[[urlopen|Request]]('u')"),
    "subprocess": work("import subprocess", "subprocess.[[run|Popen]]('ls')"),
    "second loop": work(f"import asyncio\n{SAVE}", "[[asyncio.run|await ]](save())"),
    "embeddings": work(
        "from langchain_openai import OpenAIEmbeddings as E",
        "[[E().embed_query|await E().aembed_query]]('a')",
    ),
    "pipe": work("import os", "os.popen('ls')[[.read()|]]"),
    "input": work("", "return [[input|str]]()"),
    "database": work(
        "from lib.util import db",
        "db.cursor().[[execute('q')|close()]]",
        lib="import psycopg\ndb = psycopg.connect()",
    ),
    "redis": work("import redis\nr = redis.Redis()", "r.[[get('k')|pipeline()]]"),
    "provider": work("import openai\nc = openai.OpenAI()", "c.[[chat.completions.create|with_options]]()"),
    "model": work(MODEL, "return [[model.invoke|await model.ainvoke]]('hi')"),
    "chain": work(
        MODEL, "chain = p | model.bind_tools([])", "return [[chain|p]].invoke('hi')", signature="p"
    ),
    "model of a factory": work(
        "from lib.util import load",
        "return [[load().invoke|await load().ainvoke]]('hi')",
        lib="from langchain.chat_models import init_chat_model\ndef load():\n    return init_chat_model('m')",
    ),
    "helper": work(f"import asyncio\n{FETCH}", "[[fetch()|await asyncio.to_thread(fetch)]]"),
    "traced helper": work("import langsmith, os\n@langsmith.traceable()\ndef f(): os.wait()", "f[[()|]]"),
    "helper elsewhere": work("from lib import util", "util.fetch[[()|]]", lib=FETCH),
    "attribute": {
        FILE: "import httpx\nclass A:\n    def __init__(self):\n        self.c = httpx.Client()\n"
        "    async def f(self):\n        self.c.[[get('u')|headers]]\n"
    },
    "a task of the lifespan": {
        "src/lifespan.py": LIFESPAN.format(
            "async def poll():\n    [[time|await asyncio]].sleep(1)", "task = asyncio.create_task(poll())"
        )
    },
}
UNAWAITED = {
    "sleep": work("from asyncio import sleep", "[[|await ]]sleep(1)"),
    "own": work(SAVE, "[[|await ]]save()"),
    "elsewhere": work("from lib.util import save as keep", "[[|await ]]keep()", lib=SAVE),
    "module": work("import lib.util", "[[|await ]]lib.util.save()", lib=SAVE),
    "returned by a tool": {
        "src/tools/keep.py": f'{SAVE}async def keep():\n    "Keep."\n    return [[|await ]]save()'
    },
    "aiohttp": work(
        "import aiohttp",
        "async with aiohttp.ClientSession() as s, s.get('u') as r:",
        "    return ([[|await ]]r.json())['a']",
    ),
    "unused": work(SAVE, "x = [[|await ]]save()"),
    "formatted": work(SAVE, "x: int = [[|await ]]save()", "return f'{x}'"),
    "subscript": work(SAVE, "x = [[|await ]]save()", "return x['a'], len(x)"),
    "tested": work(SAVE, "if not [[|await ]]save():", "    return 1"),
    "unpacked": work(SAVE, "a, b = [[|await ]]save()"),
    "ainvoke": work("", "reply = [[|await ]]m.ainvoke('hi')", "return reply.content", signature="m"),
    "await binds later": work(
        "", "return [[await m.ainvoke(1)|(await m.ainvoke(1))]].content", signature="m"
    ),
    "method": work("from lib.util import Store", "s.[[save|peek]]()", signature="s: Store", lib=STORE),
    "instance": work("from lib.util import s", "s.[[save|peek]]()", lib=f"{STORE}s = Store()"),
    "self": {FILE: f"{STORE}    def both(self):\n        self.[[save|peek]]()\n"},
    "httpx": work("import httpx", "async with httpx.AsyncClient() as c:", "    [[|await ]]c.post('u')"),
}
MISTAKES = {
    f"{code} {name}": (code, files)
    for code, table in zip(CODES, (BLOCKING, UNAWAITED), strict=True)
    for name, files in table.items()
}
SOUND = {
    "nested": work("import asyncio, time", "def nap():", "    time.sleep(1)", "await asyncio.to_thread(nap)"),
    "lambda": work("import asyncio, time", "await asyncio.to_thread(lambda: time.sleep(1))"),
    "local file": work("import pathlib, os", "return open('/a').read(), pathlib.Path('/a').read_text()"),
    "shadowed": work("import requests", "requests.get('k'), input()", signature="requests, input"),
    "start-up": {"src/lifespan.py": LIFESPAN.format("async def warm():\n    time.sleep(1)", "await warm()")},
    "script": {FILE: "import asyncio\nasync def main():\n    input()\ndef cli():\n    asyncio.run(main())"},
    "script's helper": {
        FILE: "import asyncio\nasync def chat():\n    input()\nasync def main():\n    await chat()\n"
        "if __name__ == '__main__':\n    asyncio.run(main())"
    },
    "own loop": work("import time\ndef cli(loop):\n    loop.run_until_complete(work())", "time.sleep(1)"),
    "anyio's loop": work("import anyio, time\ndef cli():\n    anyio.run(work)", "time.sleep(1)"),
    "returned by a plain tool": {"src/tools/keep.py": f'{SAVE}def keep():\n    "Keep."\n    return save()'},
    "cached helper": work(
        "import functools, time\n@functools.cache\ndef once():\n    time.sleep(1)", "once()"
    ),
    "recursive helper": work("import time\ndef again():\n    return again()", "again().x()"),
    "prompt": work("from langchain_core.prompts import ChatPromptTemplate as T", "T([]).invoke({})"),
    "async redis": work("import redis.asyncio as redis\nr = redis.Redis()", "await r.get('k')"),
    "awaited later": work(SAVE, "x = save()", "print(x)", "return await x"),
    "rebound": work(SAVE, "x = save()", "x = await x", "return x + 1"),
    "returned": work(SAVE, "return save()"),
    "returned in a list": work(SAVE, "return [save(), save()]"),
    "passed on": work(f"import asyncio\n{SAVE}", "x = save()", "asyncio.create_task(x)"),
    "collected": work(SAVE, "jobs += [save()]", "jobs.append(save())", "jobs[0] = save()", signature="jobs"),
    "chosen": work(SAVE, "await (save(1) if a else a or save(2))", signature="a"),
    "closed": work(SAVE, "x = save()", "x.close()"),
    "closure": work(SAVE, "x = save()", "async def later():", "    await x", "return later"),
    "global": work(f"{SAVE}job = None", "global job", "job = save()"),
    "decorated": work(f"from langgraph.func import task\n@task\n{SAVE}", "save().result()"),
    "generator": work("async def rows():\n    yield 1", "return [x async for x in rows()]"),
}


@pytest.mark.parametrize(("code", "files"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_found_and_its_twin_is_not(make_app, code, files):
    assert_twins(make_app, BASE | files, code, CODES)


@pytest.mark.parametrize("files", SOUND.values(), ids=SOUND)
def test_sound_code_gets_no_finding(make_app, files):
    assert_silent(make_app, BASE | files, CODES)


def test_a_helpers_finding_says_where_it_blocks(make_app):
    (found,) = findings(make_app, BASE | work("from lib.util import fetch", "fetch()", lib=FETCH), CODES)
    assert found.message.startswith("`fetch` calls `requests.get` (src/lib/util.py:5), which blocks")
