"""What `init --from-langgraph` makes of the projects that people have."""

import json

import pytest
from click.testing import CliRunner

from b4c.cli.init import command
from b4c.errors import EnvironmentFault
from tests.support.apps import App
from tests.support.compiler import contents

GRAPH = "from langgraph.graph import StateGraph\n\ngraph = StateGraph(dict)\nraise SystemExit('it was run')\n"
ONE = {"graphs": {"a": "./agent.py:graph"}}


def settings_in(result):
    exec(result["b4_config.py"], names := {})
    return names["config"]


@pytest.fixture
def migrate(tmp_path):
    def run(settings, files=None, status=0):
        files = {"agent.py": GRAPH} if files is None else files
        text = settings if isinstance(settings, str) else "\ufeff" + json.dumps(settings)
        for name, content in {"langgraph.json": text, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)
        before = contents(tmp_path)
        arguments = ["--json", "--from-langgraph", f"{tmp_path}/langgraph.json"]
        done = CliRunner().invoke(command, arguments, catch_exceptions=False)
        assert done.exit_code == status, done.output
        after = contents(tmp_path)
        assert [name for name in before if before[name] != after[name] and name[0] != "."] == []
        result = json.loads(done.stdout)
        result["notes"] = {each["what"]: each["advice"] for each in result["not_carried_over"]}
        return result | {name: after[name].decode() for name in result["files"]}

    return run


@pytest.mark.parametrize(
    ("dependency", "place", "file", "module", "include"),
    [
        (".", "./src/agent/graph.py", "src/agent/graph.py", "agent.graph", None),
        (".", "agent.graph", "src/agent/graph.py", "agent.graph", None),
        (".", ".\\shop\\graph.py", "shop/graph.py", "shop.graph", "shop"),
        (".", "shop", "shop/__init__.py", "shop", "shop"),
        (".", "./my-agents/one.py", "my-agents/one.py", "one", "my-agents/one.py"),
        (".", "backend/src/shop/graph.py", "backend/src/shop/graph.py", "shop.graph", "backend/src/shop"),
        ("./backend", "shop.graph", "backend/shop/graph.py", "shop.graph", "backend/shop"),
        ("./shop", "./shop/__init__.py", "shop/__init__.py", "shop", "shop"),
    ],
)
def test_where_a_graph_lies(migrate, dependency, place, file, module, include):
    result = migrate({"dependencies": [dependency], "graphs": {"a": f"{place}:graph"}}, {file: GRAPH})
    assert result["src/app/a/index.py"].startswith(f"from {module} import graph\n")
    assert settings_in(result).include == ([include] if include else None)


def test_local_imports_are_followed(migrate):
    files = {
        "agent.py": "import prompts\n" + GRAPH,
        "prompts.py": "from utils import text",
        "utils/text.py": "",
    }
    result = migrate(ONE | {"env": "./conf/dev.env"}, files | {"unused.py": ""})
    config = settings_in(result)
    assert (config.include, config.env) == (["agent.py", "prompts.py", "utils"], "conf/dev.env")


def test_a_folder_that_turns_out_to_be_the_package(migrate):
    files = {"shop/main.py": "from shop.text import x\n" + GRAPH, "shop/text.py": "x = 1"}
    result = migrate({"dependencies": ["./shop"], "graphs": {"a": "./shop/main.py:graph"}}, files)
    assert result["src/app/a/index.py"].startswith("from shop.main import")


@pytest.mark.parametrize("package", ["app", "src/app"])
def test_the_projects_own_app_and_tools_stay_code(migrate, package):
    files = {f"{package}/graph.py": GRAPH, f"{package}/rag/index.py": "", "src/tools/helpers.py": "x = 1"}
    result = migrate({"graphs": {"a": f"./{package}/graph.py:graph"}}, files)
    config = settings_in(result)
    assert (config.app_dir, config.tools_dir) == ("src/routes", "src/shared_tools")
    assert result["diagnostics"] == []


def test_folders_of_loose_modules_become_packages_when_they_must(migrate):
    files = {
        **dict.fromkeys(("a/agent.py", "b/agent.py"), GRAPH),
        "c/main.py": "from .text import x\n" + GRAPH,
        "c/text.py": "x = 1",
        "d/agent.py": "import words\n" + GRAPH,
        "d/words.py": "",
    }
    graphs = {path[0]: f"./{path}:graph" for path, text in files.items() if GRAPH in text}
    result = migrate({"dependencies": [f"./{id}" for id in graphs], "graphs": graphs}, files)
    modules = [result[f"src/app/{id}/index.py"].split()[1] for id in graphs]
    assert modules == ["a.agent", "b.agent", "c.main", "agent"]
    assert result["diagnostics"] == []


def test_the_langgraph_target_warns_only_of_what_was_not_migrated(migrate, tmp_path):
    settings = {"dependencies": ["./shop", "httpx>=0.1"], "graphs": {"my shop": "./shop/main.py:graph"}}
    migrate(settings, {"shop/main.py": GRAPH})
    app = App(tmp_path)
    done = app.b4c("build", "--target", "langgraph")
    assert "carry over" not in done.stdout + done.stderr
    settings["graphs"]["new"] = "./shop/main.py:graph"
    app.write({"langgraph.json": json.dumps(settings)})
    done = app.b4c("build", "--target", "langgraph")
    assert (done.stdout + done.stderr).count("does not carry over") == 1


def test_a_graph_called_app_is_not_an_http_app(migrate, tmp_path):
    migrate({"graphs": {"app": "./agent.py:graph"}})
    App(tmp_path).write({"src/api.py": "import fastapi\napp = fastapi.FastAPI()"})
    done = App(tmp_path).b4c("build", "--target", "langgraph")
    assert "Name it in a root `langgraph.json`" in done.stdout + done.stderr


def test_ids_stay_text(migrate):
    ids = [
        "a b",
        "a-b",
        "A_B",
        "../../out",
        "[id]",
        "_",
        "class",
        "tests",
        "node_modules",
        '"\nimport os',
        "é" * 300,
    ]
    result = migrate({"graphs": dict.fromkeys(ids, "./agent.py:graph")})
    folders = [
        "a-b-2",
        "a-b",
        "A_B-3",
        "out",
        "id",
        "graph",
        "class",
        "tests",
        "node_modules-2",
        "import-os",
        "é" * 48,
    ]
    assert result["routes"] == {id: f"/{folder}#graph" for id, folder in zip(ids, folders, strict=True)}


def test_what_cannot_be_carried_over_is_listed(migrate):
    graphs = {
        "js": "./a.ts:graph",
        "gone": "./b.py:graph",
        "dash": "./a-b.py:graph",
        "code": "agent:x;y",
        "n": 3,
    }
    more = {
        "env": {"KEY": "hunter2"},
        "store": {"index": {"dims": 3}},
        "http": {"disable_store": True},
        "new": 1,
        "dependencies": [".", "./libs/gone"],
    }
    result = migrate({"graphs": ONE["graphs"] | graphs} | more, {"agent.py": GRAPH, "a-b.py": GRAPH})
    assert list(result["routes"]) == ["a"]
    assert {*(f"graphs.{id}" for id in graphs), "env", "store.index", "http.disable_store", "new"} < {
        *result["notes"]
    }
    assert "does not exist" in result["notes"]["libs/gone"]
    assert "hunter2" not in str(result)


def test_a_second_run_adds_only_what_is_new(migrate):
    settings = {"graphs": {"a": "./app/one.py:graph"}, "http": {"app": "./app/web.py:site"}}
    first = migrate(settings, {"app/one.py": GRAPH, "app/web.py": "import starlette\nsite = starlette.App()"})
    settings["graphs"]["b"] = "./app/one.py:graph"
    second = migrate(settings, {"src/routes/a/index.py": "from app.one import graph  # edited"})
    assert (second["files"], second["kept"]) == (["src/routes/b/index.py"], first["files"])
    assert [what for what, advice in second["notes"].items() if "Add to it" in advice] == ["graph_ids"]


@pytest.mark.parametrize(
    ("path", "files", "reason"),
    [
        ("./gone.py:auth", {}, "no file `gone.py`"),
        ("./agent.py:auth", {"b4_config.py": "from b4run import Config\nconfig = Config()"}, "anyone could"),
    ],
)
def test_a_guarded_project_is_never_moved_without_its_auth(migrate, tmp_path, path, files, reason):
    with pytest.raises(EnvironmentFault, match=reason):
        migrate(ONE | {"auth": {"path": path}}, {"agent.py": GRAPH, **files})
    assert not (tmp_path / "src").exists()


def test_store_lifetimes_and_cors_are_carried_over(migrate):
    index = {"dims": 3, "embed": "openai:text-embedding-3-small", "fields": ["text"]}
    ttl = {"default_ttl": 1.5, "sweep_interval_minutes": 2, "refresh_on_read": False}
    cors = {"allow_origins": ["https://shop.example"], "allow_credentials": True, "max_age": 5}
    more = {"store": {"index": index, "ttl": ttl}, "checkpointer": {"ttl": {"default_ttl": 60}}}
    config = settings_in(migrate(ONE | more | {"http": {"cors": cors}}))
    assert config.background == {}
    assert config.graph_store == {
        "index": index,
        "ttl": {"default_seconds": 90, "sweep_interval_seconds": 120, "refresh_on_read": False},
    }
    assert config.server == {
        "cors": {"origins": ["https://shop.example"], "credentials": True, "max_age_seconds": 5},
        "thread_ttl_seconds": 3600,
    }


def test_no_setting_becomes_one_that_loses_or_allows_more(migrate):
    more = {
        "checkpointer": {"ttl": {"strategy": "keep_latest", "default_ttl": 60}},
        "http": {"cors": {"allow_origins": ["*"], "allow_credentials": True}},
    }
    result = migrate(ONE | more)
    assert settings_in(result).server == {"cors": {"origins": "*"}}
    assert {"checkpointer.ttl", "http.cors.allow_credentials"} < {*result["notes"]}


def test_each_graph_takes_the_keys_of_its_own_schema(migrate):
    files = {
        "shop/base.py": "class Base:\n    tone: str",
        "shop/context.py": "from .base import Base as B\nclass Context(B):\n    size: int",
        "shop/graphs.py": """
from langgraph.graph import StateGraph
from . import context
class Context:
    depth: int
def node(state, config):
    given = config.get("configurable") or {}
    return given["thread_id"], given.get("plan"), config["configurable"]["langgraph_auth_user"]
inner = StateGraph(dict, Context).compile()
builder = StateGraph(dict, context_schema=context.Context)
builder.add_node("inner", inner).add_node(node).set_entry_point("inner")
outer = builder.compile()
def plain():
    return StateGraph(dict).add_node(node).set_entry_point("node").compile()
""",
    }
    names = ("inner", "outer", "plain")
    result = migrate({"graphs": {name: f"./shop/graphs.py:{name}" for name in names}}, files)
    assert [result[f"src/app/{name}/index.py"].rpartition("client_context = ")[2] for name in names] == [
        '["depth"]\n',
        '["size", "tone"]\n',
        '["plan"]\n',
    ]
    assert "also reads plan." in result["notes"]["src/app/outer/index.py"]


@pytest.mark.parametrize("has_auth", [True, False])
def test_users_cannot_set_who_they_are_or_what_the_server_reaches(migrate, has_auth):
    plain = ["allow_clarification", "apiKeys", "max_plan_steps", "mcp_config", "order_id", "user_prompt"]
    sensitive = ["baseURL", "is_admin", "openai_api_base", "tenantId", "user_id"]
    fields = "".join(f"    {key}: str\n" for key in plain + sensitive)
    files = {
        "agent.py": f"class Context:\n{fields}" + GRAPH.replace("dict", "dict, Context"),
        "auth.py": "from langgraph_sdk import Auth\n\nauth = Auth()\n",
    }
    result = migrate(ONE | ({"auth": {"path": "./auth.py:auth"}} if has_auth else {}), files)
    exec("keys = " + result["src/app/a/index.py"].rpartition("client_context = ")[2], names := {})
    assert names["keys"] == (plain if has_auth else sorted(plain + sensitive))
    assert (f"cannot set {', '.join(sensitive)}," in str(result)) == has_auth
    assert ("client_steering = True" in str(result["review"])) == has_auth


@pytest.mark.parametrize("is_client", [True, False])
def test_a_graph_takes_the_keys_that_its_own_project_sends(migrate, is_client):
    sender = """
async def start(thread):
    configurable: dict = {"source": "mail", "thread_id": thread}
    configurable["urgent"] = True
    configurable.update({"a": 1}, b=2)
    configurable.setdefault("c", {"inner": 3})
    config = {"configurable": {**configurable, "d": 4}, "metadata": {"label": 5}}
    await get_client(url=URL).runs.create(thread, "plain", config=config)
"""
    graphs = """
from langgraph.graph import StateGraph
class Context:
    depth: int
def node(state, config):
    return config["configurable"]["plan"], config["configurable"]["x-tenant"]
plain = StateGraph(dict).add_node(node).set_entry_point("node")
typed = StateGraph(dict, Context)
"""
    module = "langgraph_sdk" if is_client else "httpx"
    files = {"shop/graphs.py": graphs, "shop/mail.py": f"from {module} import get_client{sender}"}
    result = migrate({"graphs": {name: f"./shop/graphs.py:{name}" for name in ("plain", "typed")}}, files)
    plain, typed = (result[f"src/app/{name}/index.py"].rpartition(" = ")[2] for name in ("plain", "typed"))
    assert json.loads(plain) == (["a", "b", "c", "d", "plan", "source", "urgent"] if is_client else ["plan"])
    assert json.loads(typed) == ["depth"]
    assert ("get_client" in [each["what"] for each in result["review"]]) == is_client
    assert {"x-tenant", "CORS for any origin"} < {*result["notes"]}


def test_only_the_data_that_the_code_names_is_bundled(migrate):
    code = """
import os
KIND = "docs"
FILES = [open("conf/a.md"), open(f"texts/{KIND}.md"), os.listdir("skills"), open("credentials.json")]
DATABASE, OTHERS = "sqlite:///shop.db", [open("Dockerfile"), open(".env"), open("../outside.md")]
"""
    names = "docs/a.md conf/a.md conf/b.md texts/a.md skills/a.md credentials.json shop.db Dockerfile .env"
    result = migrate(ONE, {"agent.py": code + GRAPH, **dict.fromkeys(names.split(), "")})
    assert settings_in(result).data_files == ["conf/a.md", "shop.db", "skills", "texts"]
    assert "secret" in result["notes"]["credentials.json"]


def test_a_name_that_the_module_lacks_is_a_diagnostic(migrate):
    result = migrate({"graphs": {"a": "./agent.py:grahp"}}, status=1)
    assert {each["file"] for each in result["diagnostics"]} == {"src/app/a/index.py"}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('{"graphs": {},}', "not usable JSON"),
        ("[]", "must be an object"),
        ("{}", "lists no `graphs`"),
        ('{"graphs": {"a": "a.py:g"}, "Auth": {}}', "Spell it `auth`"),
        ('{"graphs": ["a"]}', "must be an object"),
        ('{"graphs": {"a": "a:g"}, "store": {"index": 3}}', "`store.index` in .* must be an object"),
        ('{"graphs": {"a": "a:g"}, "store": {"ttl": {"default_ttl": "1d"}}}', "number of minutes"),
        ('{"graphs": {"a": "./gone.py:graph"}}', "no file `gone.py`"),
    ],
)
def test_an_unusable_file_writes_nothing(migrate, tmp_path, text, reason):
    with pytest.raises(EnvironmentFault, match=reason):
        migrate(text, {})
    assert list(contents(tmp_path)) == ["langgraph.json"]
