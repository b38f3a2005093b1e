"""Graph ids, saved assistants and crons of LangGraph's wire, with several users and on both stores."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from tests.http.langgraph.side_by_side import STEPS, YEARLY
from tests.http.langgraph.test_gates import status
from tests.support.server import Server, read_events, until
from tests.users.people import AUTH, Person
from tests.users.test_thread_operations import client_of

EACH_SECOND = "* * * * * *"
MARK = """
    import json, os
    from langgraph.graph import START, StateGraph
    from typing_extensions import TypedDict

    client_context = ["tone"]

    class State(TypedDict):
        file: str

    def mark(state, config):
        given = config["configurable"]
        who = given["principal"].id if given.get("principal") else None
        with open(os.path.join(os.environ["MARKS"], state["file"]), "a") as file:
            print(json.dumps([who, given.get("tone"), given["thread_id"]]), file=file)

    graph = StateGraph(State).add_node(mark).add_edge(START, "mark").compile()
"""
FILES = {
    "b4_config.py": AUTH.format(options='background={}, graph_ids={"Old Steps": "/steps#graph"}'),
    "src/app/steps/index.py": STEPS + '    client_context = ["tone"]\n',
    "src/app/mark/index.py": MARK,
    "src/app/staff/index.py": MARK,
    "src/app/roles/index.py": MARK.replace('given.get("tone")', 'given["principal"].roles'),
    "src/app/ask/index.py": """
        from langgraph.graph import START, StateGraph
        from langgraph.types import interrupt
        from typing_extensions import TypedDict

        client_context = ["tone"]

        class State(TypedDict, total=False):
            seen: list

        def ask(state, config):
            interrupt("Go?")
            return {"seen": [config["configurable"].get(name) for name in ("tone", "assistant_id")]}

        graph = StateGraph(State).add_node(ask).add_edge(START, "ask")
    """,
    "src/middleware.py": """
        import os
        from b4run import allow, reject

        def middleware(req):
            name = req.principal.id + req.headers.get("x-age", "")
            is_barred = os.path.exists(os.path.join(os.environ["MARKS"], f"barred-{name}"))
            is_barred |= req.route_id == "/staff" and "staff" not in req.principal.roles
            return reject(403, {"message": "Barred"}) if is_barred else allow()
    """,
}
on_both_stores = pytest.mark.parametrize("server", ["sqlite", "postgres"], indirect=True)


@pytest.fixture(scope="module")
def marks(tmp_path_factory):
    return tmp_path_factory.mktemp("marks")


@pytest.fixture(scope="module")
def servers(bundle, marks, request):
    started = {}

    def server_on(store):
        if store not in started:
            env = {"MARKS": str(marks)}
            if store == "postgres":
                env["B4_DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
            started[store] = stack.enter_context(Server(bundle, env))
        return started[store]

    with ExitStack() as stack:
        yield server_on


@pytest.fixture
def server(servers, request):
    return servers(getattr(request, "param", "sqlite"))


@pytest.fixture
def ann(server):
    with client_of(server, "ann") as client:
        yield client
        for each in client.crons.search(limit=100):
            client.crons.delete(each["cron_id"])


@pytest.fixture
def bob(server):
    with client_of(server, "bob") as client:
        yield client


class Ticks:
    """The runs that `/mark` made with this input."""

    def __init__(self, marks):
        self.path = marks / uuid.uuid4().hex
        self.input = {"file": self.path.name}

    def read(self):
        return [json.loads(each) for each in self.path.read_text().splitlines()] if self.path.exists() else []

    def after(self, more):
        count = len(self.read()) + more
        until(lambda: len(self.read()) >= count)
        return self.read()


def tone(client, assistant, **options):
    return client.runs.wait(None, assistant, input={"text": "a"}, **options)["log"][0]


def test_a_crons_config_cannot_choose_its_thread(ann, bob, marks):
    ticks, theirs = Ticks(marks), bob.threads.create()["thread_id"]
    config = {"configurable": {"tone": "dry", "thread_id": theirs}}
    ann.crons.create("mark", schedule=EACH_SECOND, input=ticks.input, config=config)
    who, given, thread = ticks.after(1)[0]
    assert (who, given) == ("ann", "dry") and thread != theirs


def test_a_graph_goes_by_its_old_id(ann):
    (found,) = [each for each in ann.assistants.search(graph_id="Old Steps") if each["name"] == "Old Steps"]
    assert ann.assistants.get("steps") == ann.assistants.get("Old Steps") == found
    assert ann.assistants.get_schemas(id := found["assistant_id"])["graph_id"] == "Old Steps"
    assert ann.assistants.get_subgraphs(id).keys() == {"third"}
    thread = ann.threads.create()["thread_id"]
    run = ann.runs.create(thread, "Old Steps", input={"text": "a"})
    ann.runs.join(thread, run["run_id"])
    metadata = ann.threads.get(thread)["metadata"]
    assert (run["assistant_id"], metadata["assistant_id"], metadata["graph_id"]) == (id, id, "Old Steps")
    assert thread in [each["thread_id"] for each in ann.threads.search(metadata={"graph_id": "Old Steps"})]
    assert status(ann.assistants.delete, id) == status(ann.assistants.update, id, name="Mine") == 403


@on_both_stores
def test_a_run_gets_the_context_of_the_assistants_current_version(ann):
    id = ann.assistants.create("Old Steps", context={"tone": "warm"})["assistant_id"]
    assert (tone(ann, id), tone(ann, id, context={"tone": "own"})) == ("warm", "own")
    assert ann.assistants.update(id, config={"configurable": {"tone": "dry"}})["version"] == 2
    assert tone(ann, id) == "dry"
    ann.assistants.set_latest(id, 1)
    assert tone(ann, id) == "warm"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: ann.assistants.update(id, metadata={f"k{n}": n}), range(4)))
    assert [each["version"] for each in ann.assistants.get_versions(id)] == [6, 5, 4, 3, 2, 1]
    assert len(ann.assistants.get(id)["metadata"]) == 4
    assert status(ann.assistants.set_latest, id, 9) == 404


@pytest.mark.parametrize("wire", ["commands", "resume", "inbox", "copy"])
def test_an_answer_that_names_no_assistant_goes_on_with_the_saved_one(server, ann, wire):
    id, person = ann.assistants.create("ask", context={"tone": "warm"})["assistant_id"], Person(server, "ann")
    ann.runs.wait(thread := ann.threads.create()["thread_id"], id, input={})
    ann.threads.update(thread, metadata={"b4:assistant": "forged"})
    thread = ann.threads.copy(thread)["thread_id"] if wire == "copy" else thread
    if wire == "resume":
        person.resume(thread, "yes")
    elif wire == "inbox":
        person.answer(*person.inbox(thread), "yes")
    else:
        (asked,) = ann.threads.get_state(thread)["interrupts"]
        answer = {"interrupt_id": asked["id"], "response": "yes"}
        person.post(f"/langgraph/threads/{thread}/commands", id=1, method="input.respond", params=answer)
    until(lambda: ann.threads.get(thread)["status"] == "idle")
    assert ann.threads.get(thread)["values"] == {"seen": ["warm", id]}


def test_a_stream_asks_the_middleware_again_for_each_run(server, marks):
    dee = Person(server, "dee")
    dee.run("/steps#graph", thread := str(uuid.uuid4()), {"text": "a"})
    path, body = f"/langgraph/threads/{thread}/stream/events", {"channels": ["values"]}
    with server.http.stream("POST", path, json=body, headers=dee.headers | {"x-age": "-old"}) as response:
        events = read_events(response.iter_lines())
        assert next(events)[0] == "values"
        (marks / "barred-dee-old").touch()
        dee.run("/steps#graph", thread, {"text": "b"})
        assert next(events)[0] == "error"


def test_runs_and_threads_name_their_saved_assistant_and_can_go_with_it(ann):
    id = ann.assistants.create("steps", context={"tone": "warm"})["assistant_id"]
    thread, other = (ann.threads.create()["thread_id"] for _ in range(2))
    run = ann.runs.create(thread, id, input={"text": "a"})
    assert ann.runs.join(thread, run["run_id"])["log"][0] == "warm"
    for assistant in (id, "steps"):
        ann.runs.wait(other, assistant, input={"text": "a"})
    assert ann.runs.get(thread, run["run_id"])["assistant_id"] == id
    (found,) = ann.threads.search(metadata={"assistant_id": id})
    assert (found["thread_id"], found["metadata"]["assistant_id"]) == (thread, id)
    ann.crons.create(id, schedule=YEARLY, input={"text": "a"})
    ann.assistants.delete(id, delete_threads=True)
    assert status(ann.threads.get, thread) == status(tone, ann, id) == 404
    assert ann.threads.get(other)
    assert ann.crons.count() == 0


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"context": {"principal": "bob"}}, 400),
        ({"config": {"configurable": {"secret": 1}}}, 400),
        ({"assistant_id": "mine"}, 400),
        ({"context": {"tone": "a" * 300_000}}, 413),
        ({"graph_id": "nothing"}, 404),
    ],
)
def test_a_bad_assistant_is_refused(ann, options, expected):
    assert status(ann.assistants.create, **{"graph_id": "steps", **options}) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"schedule": "often"}, 400),
        ({"schedule": "0 0 31 2 *"}, 400),
        ({"timezone": "Mars/Olympus"}, 400),
        ({"context": {"secret": 1}}, 400),
        ({"input": {"text": "a" * 300_000}}, 413),
        ({"assistant_id": "nothing"}, 404),
    ],
)
def test_a_bad_cron_is_refused(ann, options, expected):
    given = {"assistant_id": "steps", "schedule": YEARLY, "input": {"text": "a"}, **options}
    assert status(ann.crons.create, **given) == expected


@on_both_stores
def test_a_user_neither_sees_nor_changes_anothers(ann, bob):
    id = ann.assistants.create("steps", name="Private")["assistant_id"]
    thread = ann.threads.create()["thread_id"]
    cron = ann.crons.create_for_thread(thread, id, schedule=YEARLY, input={"text": "a"})["cron_id"]
    assert (bob.assistants.count(name="Private"), bob.crons.search()) == (0, [])
    reads = (bob.assistants.get, bob.assistants.get_versions, bob.assistants.get_schemas)
    assert {status(each, id) for each in (*reads, bob.assistants.delete)} == {404}
    assert status(bob.assistants.update, id, name="Mine") == status(tone, bob, id) == 404
    assert status(bob.assistants.create, "steps", assistant_id=id, if_exists="do_nothing") == 409
    assert status(bob.crons.delete, cron) == status(bob.crons.update, cron, enabled=False) == 404
    assert status(bob.crons.create, id, schedule=YEARLY, input={"text": "a"}) == 404
    assert status(bob.crons.create_for_thread, thread, "steps", schedule=YEARLY, input={"text": "a"}) == 403
    assert ann.crons.count(thread_id=thread) == 1
    ann.threads.delete(thread)
    assert ann.crons.count() == 0


def test_a_cron_runs_as_its_maker_and_deletes_its_threads(ann, marks):
    ticks, id = Ticks(marks), ann.assistants.create("mark", context={"tone": "warm"})["assistant_id"]
    cron = ann.crons.create(id, schedule=EACH_SECOND, input=ticks.input)["cron_id"]
    (*first, thread), *_ = ticks.after(1)
    assert first == ["ann", "warm"]
    until(lambda: not ann.threads.search(ids=[thread]))
    ann.crons.update(cron, context={"tone": "dry"}, on_run_completed="keep")
    until(lambda: ticks.read()[-1][1] == "dry")
    kept = ticks.read()[-1][2]
    ticks.after(1)
    assert [each["metadata"]["cron_id"] for each in ann.runs.list(kept)] == [cron]


def test_each_tick_passes_the_gates(server, marks):
    ticks = Ticks(marks)
    with client_of(server, "cy") as cy:
        cron = cy.crons.create("mark", schedule=EACH_SECOND, input=ticks.input)["cron_id"]
        (marks / "barred-cy").touch()
        until(lambda: f"Cron {cron} skipped a tick: A gate refused" in server.log)
        cy.crons.delete(cron)


def test_a_cron_has_its_makers_roles_only_if_it_ends_soon(server, marks):
    soon, late = (datetime.now(UTC) + timedelta(days=days) for days in (29, 31))
    ticks = Ticks(marks)
    with client_of(server, "eve,staff") as eve, client_of(server, "eve") as demoted:
        cron = eve.crons.create("roles", schedule=EACH_SECOND, input=ticks.input)["cron_id"]
        assert ticks.after(1)[0][:2] == ["eve", []]
        eve.crons.update(cron, end_time=soon)
        until(lambda: ticks.read()[-1][1] == ["staff"])
        eve.crons.delete(cron)
        given = {"schedule": YEARLY, "input": ticks.input}
        assert status(eve.crons.create, "staff", **given) == 403
        cron = eve.crons.create("staff", **given, end_time=soon)["cron_id"]
        assert status(eve.crons.update, cron, end_time=late) == 403
        assert status(demoted.crons.update, cron, end_time=soon) == 403
        demoted.crons.delete(cron)


def test_a_cron_is_copied_to_postgres_and_fires_once_across_replicas(make_app, marks, postgres, tmp_path):
    app, ticks = make_app(FILES), Ticks(marks)
    bundle, env = app.build(), {"MARKS": str(marks), "B4_DATA_DIR": str(tmp_path / "data")}
    with Server(bundle, env) as first, client_of(first, "ann") as ann:
        id = ann.assistants.create("mark", context={"tone": "warm"})["assistant_id"]
        thread = ann.threads.create()["thread_id"]
        made = ann.crons.create_for_thread(thread, id, schedule=EACH_SECOND, input=ticks.input, enabled=False)
    env["B4_DATABASE_URL"] = postgres.new_database()
    assert "1 assistant" in app.b4c("data", "copy", env=env).stdout
    with Server(bundle, env) as second, client_of(second, "ann") as ann:
        enabled = ann.crons.update(made["cron_id"], enabled=True)
    with Server(bundle, env), Server(bundle, env) as last, client_of(last, "ann") as ann:
        assert {tuple(each) for each in ticks.after(4)} == {("ann", "warm", thread)}
        ann.crons.delete(made["cron_id"])
        runs = ann.runs.list(thread, limit=100)
    # Ticks are a second apart, so two replicas that each fired them would make more runs than this.
    times = sorted(datetime.fromisoformat(each["created_at"]).timestamp() for each in runs)
    assert len(runs) <= times[-1] - datetime.fromisoformat(enabled["updated_at"]).timestamp() + 1
