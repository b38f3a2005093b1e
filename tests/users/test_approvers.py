"""Approvals by an approver: the inbox, edits, and answers that are stored before they are acknowledged."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.apps import agent
from tests.support.model import Reply, calls
from tests.support.server import Server, refusal, until, user
from tests.users.people import AUTH, REFUND, Person, events, refunds

DESK, TIERS, LEAD = "/desk#agent", "/tiers#agent", "/lead#agent"
BY_MANAGER = '{"tool": "refund", "by": ["manager"]}'
RULES = """
def capped(args, ctx):
    return args["cents"] <= 1000 or "Too much."

def tiered(args, ctx):
    return {"approve": True, "by": ["manager"]} if args["cents"] > 100 else {"approve": True, "always": False}
"""
FILES = {
    "b4_config.py": AUTH.format(options='background={}, database={"lease_seconds": 1}'),
    "src/tools/refund.py": REFUND,
    "src/tools/mail.py": "def mail() -> str:\n    return 'Sent.'\n",
    "src/app/desk/index.py": agent(
        f'tools={{"approve": [{BY_MANAGER}, "mail"], "constrain": {{"refund": capped}}}}', RULES
    ),
    "src/app/tiers/index.py": agent('tools={"constrain": {"refund": tiered}}', RULES),
    "src/app/plain/index.py": agent('tools={"approve": ["refund"]}'),
    "src/app/lead/index.py": agent(),
    "src/app/lead/subagents/clerk/index.py": agent(
        'tools={"approve": [{"tool": "file", "by": ["manager"]}]}'
    ),
    "src/app/lead/subagents/clerk/tools/file.py": """
        def file(pages: int) -> str:
            return f"Filed {pages}."
    """,
}


def serving(bundle, model, marks, **env):
    server = Server(bundle, model.env | {"MARKS": str(marks)} | env)
    server.marks = marks
    return server


@pytest.fixture(scope="module")
def server(bundle, scripted, tmp_path_factory):
    with serving(bundle, scripted, tmp_path_factory.mktemp("marks")) as running:
        yield running


@pytest.fixture
def ann(server):
    return Person(server, "ann,manager")  # her role does not let her approve her own requests


@pytest.fixture
def mia(server):
    return Person(server, "mia,manager")


def edit(**arguments):
    return {"decision": "once", "input": arguments}


def test_only_another_with_the_role_answers(server, ann, mia, model, thread):
    model.plays(calls("refund", cents=900, note="x" * 600))
    ann.run(DESK, thread, user())
    (prompt,) = mia.inbox(thread)
    assert prompt.items() >= {"route": DESK, "owner": "ann", "kind": "tool"}.items()
    assert prompt["detail"]["input"] == {"cents": 900, "note": "x" * 600}
    assert (prompt["detail"]["by"], "suggestedPattern" in prompt["detail"]) == (["manager"], False)
    bob, t = Person(server, "bob"), f"/threads/{thread}"
    assert (ann.inbox(thread), bob.inbox(thread), mia.get(t).status_code) == ([], [], 404)
    resume = [{"interruptId": prompt["interruptId"], "status": "resolved", "payload": "once"}]
    refused = [
        ann.answer(prompt, "once"),
        bob.answer(prompt, "deny"),
        ann.resume(thread, "once"),
        ann.post(f"/langgraph{t}/runs/wait", assistant_id="desk", command={"resume": "once"}),
        ann.post(f"/langgraph{t}/runs", assistant_id="desk", command={"resume": "once"}),
        ann.post(
            "/agui/desk%23agent",
            threadId=thread,
            runId="r",
            messages=[],
            tools=[],
            context=[],
            forwardedProps={},
            resume=resume,
        ),
    ]
    assert {refusal(each) for each in refused} == {(403, "approver_required")}
    blocked = [
        ann.run(DESK, thread, user()),
        ann.run(DESK, thread),
        ann.post(f"{t}/runs", route=DESK, input=user()),
        ann.post(f"/langgraph{t}/state", values=user()),
    ]
    assert {refusal(each) for each in blocked} == {(409, "approval_pending")}
    assert mia.answer(prompt, "once").status_code == 202
    ann.settled(thread)
    assert (refunds(server, thread), mia.answer(prompt, "once").status_code) == (["ann 900"], 404)
    (entry,) = ann.get(f"{t}/approvals").json()["approvals"]
    assert entry.items() >= {"answered_by": "mia", "payload": "once", "tools": ["refund"]}.items()


def test_a_malformed_answer_leaves_the_prompt_open(server, ann, mia, model, thread):
    model.plays(calls("refund", cents=900))
    ann.run(DESK, thread, user())
    (prompt,) = mia.inbox(thread)
    malformed = [
        "always",
        "yes",
        None,
        [],
        {},
        {"decision": []},
        edit(cents="lots"),
        edit(),
        {"decision": "once", "input": None},
    ]
    malformed += [
        {"decision": "deny", "input": {}},
        {"decision": "deny", "reason": 1},
        {"decision": "once", "by": []},
    ]
    assert {mia.answer(prompt, each).status_code for each in malformed} == {400}
    assert mia.answer(prompt, {"decision": "deny", "reason": "Past 30 days."}).status_code == 202
    assert "Past 30 days." in ann.settled(thread)[2]["content"] and refunds(server, thread) == []


def test_parallel_edits_are_constrained_again_and_shown_in_the_history(server, ann, mia, model, thread):
    model.plays(Reply(calls=[("refund", {"cents": cents}) for cents in (1, 2, 3)]))
    ann.run(DESK, thread, user())
    edits = {1: 10, 2: 5000, 3: 30}
    with ThreadPoolExecutor() as pool:
        sent = pool.map(
            lambda each: mia.answer(each, edit(cents=edits[each["detail"]["input"]["cents"]])),
            mia.inbox(thread),
        )
        assert [each.status_code for each in sent] == [202] * 3
    messages = ann.settled(thread)
    assert sorted(refunds(server, thread)) == ["ann 10", "ann 30"] and "Too much." in messages[3]["content"]
    assert [call["args"]["cents"] for call in messages[1]["tool_calls"]] == [10, 5000, 30]
    assert model.requests[-1]["messages"][1]["tool_calls"][0]["function"]["arguments"] == '{"cents": 10}'


def test_a_requesters_edit_cannot_pass_the_managers_limit(server, ann, mia, model, thread):
    model.plays(calls("refund", cents=50))
    ann.run(TIERS, thread, user())
    assert ann.resume(thread, "always").status_code == 400
    assert events(ann.resume(thread, edit(cents=900))).named("interrupt")[0]["detail"]["by"] == ["manager"]
    (prompt,) = mia.inbox(thread)
    assert (prompt["detail"]["input"], refunds(server, thread)) == ({"cents": 900}, [])
    mia.answer(prompt, "once")
    assert ann.settled(thread)[1]["tool_calls"][0]["args"] == {"cents": 900}
    assert refunds(server, thread) == ["ann 900"]


def test_an_always_does_not_stand_in_for_an_approver(server, model, thread):
    eve = Person(server, "eve")
    model.plays(calls("refund", cents=1), calls("refund", cents=2))
    eve.run("/plain#agent", thread, user())
    eve.resume(thread, "always")
    for route in (TIERS, DESK):
        model.plays(calls("refund", cents=3))
        assert "__interrupt__" in eve.run(route, thread, user()).json()
    assert refunds(server, thread) == ["eve 1", "eve 2"]


def test_a_subagents_call_is_edited(ann, mia, model, thread):
    model.plays(calls("task", subagent="clerk", input="File it"), calls("file", pages=1))
    ann.run(LEAD, thread, user())
    (prompt,) = mia.inbox(thread)
    assert [mia.answer(prompt, edit(pages=each)).status_code for each in ("many", 2)] == [400, 202]
    ann.settled(thread)
    assert model.requests[-2]["messages"][-1]["content"] == "Filed 2."


@pytest.mark.parametrize("how", ["cancel", "resume"])
def test_the_requester_withdraws(server, ann, mia, model, thread, how):
    model.plays(calls("refund", cents=900))
    ann.run(DESK, thread, user())
    (prompt,) = mia.inbox(thread)
    withdrawn = ann.post(f"/threads/{thread}/cancel") if how == "cancel" else ann.resume(thread, None)
    assert (withdrawn.status_code, mia.inbox(thread), mia.answer(prompt, "once").status_code) == (
        200,
        [],
        404,
    )
    assert (ann.run(DESK, thread, user()).status_code, refunds(server, thread)) == (200, [])


@pytest.mark.parametrize("path", ["runs/wait", "runs"])
def test_a_langgraph_client_withdraws_by_cancelling_its_run(ann, mia, model, path):
    model.plays(calls("refund", cents=900))
    run = ann.post(f"/langgraph/{path}", assistant_id="desk", input=user()).headers["content-location"]
    thread = run.split("/")[2]  # a temporary one, which is kept for the approver
    until(lambda: mia.inbox(thread) and ann.get(f"/langgraph{run}").json().get("status") != "running")
    assert (ann.post(f"/langgraph{run}/cancel").status_code, mia.inbox(thread)) == (204, [])


def test_an_accepted_answer_waits_for_the_requesters_own(server, ann, mia, model, thread):
    model.plays(Reply(calls=[("refund", {"cents": 7}), ("mail", {})]))
    ann.run(DESK, thread, user())
    (prompt,) = mia.inbox(thread)
    assert [mia.answer(prompt, "once").status_code for _ in range(2)] == [202, 409]
    assert refusal(ann.run(DESK, thread, user())) == (409, "approval_pending")
    assert sorted(each["content"] for each in events(ann.resume(thread, "once")).results) == [
        "Refunded 7.",
        "Sent.",
    ]


def test_one_of_two_answers_counts_across_replicas(bundle, model, tmp_path, url):
    with (
        serving(bundle, model, tmp_path, B4_DATABASE_URL=url) as one,
        serving(bundle, model, tmp_path, B4_DATABASE_URL=url) as two,
        ThreadPoolExecutor() as pool,
    ):
        ann, managers = Person(one, "ann"), {1: Person(one, "mia,manager"), 2: Person(two, "max,manager")}
        for thread in "abcde":
            model.plays(calls("refund", cents=900))
            ann.run(DESK, thread, user())
            (prompt,) = managers[2].inbox(thread)
            sent = {
                cents: pool.submit(who.answer, prompt, edit(cents=cents)) for cents, who in managers.items()
            }
            (won,) = (cents for cents, each in sent.items() if each.result().status_code == 202)
            ann.settled(thread)
            assert refunds(one, thread) == [f"ann {won}"]
        assert (ann.own_threads(), managers[1].own_threads()) == ({*"abcde"}, set())


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_an_approved_call_that_a_kill_cut_off_asks_again(bundle, model, tmp_path, thread, request, store):
    env = {"B4_DATABASE_URL": request.getfixturevalue("url")} if store == "postgres" else {}
    with serving(bundle, model, tmp_path, **env) as server:
        ann, mia = Person(server, "ann"), Person(server, "mia,manager")
        model.plays(Reply(calls=[("refund", {"cents": 1}), ("refund", {"cents": 2, "slow": True})]))
        ann.run(DESK, thread, user())
        assert [mia.answer(each, "once").status_code for each in mia.inbox(thread)] == [202, 202]
        until(
            lambda: (
                "Refunded 1." in ann.get(f"/threads/{thread}/state").text
                and len(refunds(server, thread)) == 2
            )
        )
        server.kill()
        (tmp_path / f"{thread}.go").touch()
        server.start()
        (again,) = until(lambda: mia.inbox(thread))
        assert again["detail"]["input"]["cents"] == 2 and "already have taken" in again["detail"]["reason"]
        assert sorted(refunds(server, thread)) == ["ann 1", "ann 2"]
        mia.answer(again, "once")
        assert ann.settled(thread)[-1]["content"] == "ok"
        assert sorted(refunds(server, thread)) == ["ann 1", "ann 2", "ann 2"]
        assert len(ann.get(f"/threads/{thread}/approvals").json()["approvals"]) == 3


def test_an_answered_run_keeps_its_record_through_a_bad_deploy(bundle, model, tmp_path, thread):
    with serving(bundle, model, tmp_path) as server:
        ann, mia = Person(server, "ann"), Person(server, "mia,manager")
        model.plays(calls("refund", cents=2, slow=True))
        ann.run(DESK, thread, user())
        run_id = mia.answer(*mia.inbox(thread), "once").headers["x-b4-run-id"]
        until(lambda: refunds(server, thread))
        server.kill()
        (tmp_path / f"{thread}.go").touch()
        key = server.env.pop("OPENAI_API_KEY")
        server.start()
        until(lambda: "Run ended" in server.log)
        server.kill()
        server.env["OPENAI_API_KEY"] = key
        server.start()
        record = ann.get(f"/threads/{thread}/runs/{run_id}/join").json()
        assert (record["status"], len(mia.inbox(thread))) == ("interrupted", 1)


def test_an_answered_run_goes_on_after_a_kill_in_the_requesters_resume(bundle, model, tmp_path, thread):
    with serving(bundle, model, tmp_path) as server, ThreadPoolExecutor() as pool:
        ann, mia = Person(server, "ann"), Person(server, "mia,manager")
        model.plays(Reply(calls=[("refund", {"cents": 2, "slow": True}), ("mail", {})]))
        ann.run(DESK, thread, user())
        mia.answer(*mia.inbox(thread), "once")
        pool.submit(ann.resume, thread, "once")
        until(lambda: refunds(server, thread) and "Sent." in ann.get(f"/threads/{thread}/state").text)
        server.kill()
        (tmp_path / f"{thread}.go").touch()
        server.start()
        mia.answer(*until(lambda: mia.inbox(thread)), "once")
        assert [each["content"] for each in ann.settled(thread)[2:]] == ["Refunded 2.", "Sent.", "ok"]


def test_a_crash_after_a_second_question_spends_the_approval(bundle, model, tmp_path, thread):
    env = {"B4_PERMISSIONS_MODE": "bypass"}  # which does not stand in for an approver
    with serving(bundle, model, tmp_path, **env) as server, ThreadPoolExecutor() as pool:
        ann, mia = Person(server, "ann"), Person(server, "mia,manager")
        model.plays(calls("refund", cents=2, slow=True, note="ask"))
        ann.run(DESK, thread, user())
        mia.answer(*mia.inbox(thread), "once")
        until(lambda: ann.prompts(thread))
        pool.submit(ann.resume, thread, "by card")
        until(lambda: refunds(server, thread))
        server.kill()
        server.start()
        ann.run(DESK, thread)
        assert (len(mia.inbox(thread)), refunds(server, thread)) == (1, ["ann 2"])


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ('{"tool": "refund", "by": "manager"}', "must be a list"),
        ('{"tool": "refund", "by": []}', "names no role"),
        ('{"tool": "refund", "by": ["a"], "always": True}', "together with `by`"),
        ('{"by": ["a"]}', "has no `tool`"),
        ('{"tool": "refund", "roles": ["a"]}', "no option"),
        ('{"tool": "refnd", "by": ["a"]}', "no tool 'refnd'"),
        (f'"refund", {BY_MANAGER}', "twice"),
    ],
)
def test_the_compiler_checks_an_entry(make_app, entry, words):
    app = make_app(
        {"src/tools/refund.py": REFUND, "src/app/a/index.py": agent(f'tools={{"approve": [{entry}]}}')}
    )
    (found,) = app.diagnostics()
    assert found["code"] == "B4_E1001" and words in f"{found['message']} {found['hint']}"
