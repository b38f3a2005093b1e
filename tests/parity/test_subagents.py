from tests.support import family
from tests.support.family import ROUTE, task
from tests.support.hosts import results
from tests.support.model import Reply, calls, fails, says
from tests.support.server import user

FILES = family.FILES
HELLO = user(tenant="acme")


def tasks(*each):
    return Reply(calls=list(each))


def test_what_parent_and_child_are_given(host, model):
    model.plays(tasks(task("clerk", "File it")), says("Filed"), says("Done"))
    assert results(host.run(ROUTE, HELLO)) == ["Filed"]
    offer = model.requests[0]["tools"][-1]["function"]
    assert offer["parameters"]["properties"]["subagent"]["enum"] == ["checked", "clerk", "outside"]
    assert "- **clerk** - Files things." in model.instructions(0)
    assert model.offered(1) == ["audit", "refund", "writeTodos", "task"]
    assert model.instructions(1).startswith("Work for acme.")
    assert model.requests[1]["messages"][1:] == [{"role": "user", "content": "File it"}]


def test_a_subagent_called_directly_stays_narrow(host, model):
    host.run("/outside#agent", user())
    assert model.offered() == ["audit"]


def test_children_pause_and_resume_without_redoing_work(host, model, thread):
    model.plays(
        tasks(task("clerk", "one"), task("clerk", "two"), task("clerk", "three")),
        says("All done"),
        one=[calls("audit"), calls("refund"), says("First")],
        two=[calls("refund"), says("Second")],
        three=[says("Third")],
    )
    host.run(ROUTE, HELLO, thread)
    asked = len(model.requests)
    output = host.resume(ROUTE, thread, "once", "once")
    assert results(output) == ["First", "Second", "Third"]
    answers = [
        m["content"] for each in model.requests[asked:-1] for m in each["messages"] if m["role"] == "tool"
    ]
    assert (sorted(answers), len(model.requests) - asked) == (["audit 1", "refund 1", "refund 2"], 3)


def test_an_approved_dispatch_is_not_asked_again_when_the_child_pauses(host, model, thread):
    model.plays(tasks(task("checked", "write")), write=[calls("audit"), calls("audit"), says("Written")])
    host.run(ROUTE, HELLO, thread)
    (prompt,) = host.pending(thread)
    assert (prompt["kind"], prompt["detail"]["reason"]) == ("subagent", "It writes to customers.")
    for _ in range(2):
        host.resume(ROUTE, thread, "once")
        assert [each["kind"] for each in host.pending(thread)] == ["tool"]
    assert results(host.resume(ROUTE, thread, "once")) == ["Written"]


def test_refusals_are_coded_results(host, model):
    asked = [task("banned", "x"), task("outside", "x"), task("writer", "x"), task("outside", "fine")]
    model.plays(tasks(*asked), fine=[says("Yes")])
    banned, screened, folder_name, allowed = results(host.run(ROUTE, HELLO))
    assert "B4_E3002" in banned and "Retired." in banned and screened.endswith("Not that.")
    assert ("B4_E5003" in folder_name, allowed, len(model.requests)) == (True, "Yes", 3)


def test_a_childs_failure_is_its_parents_result(host, model):
    model.plays(
        tasks(task("clerk", "loops"), task("clerk", "fails"), task("clerk", "works")),
        says("Carried on"),
        loops=[calls("audit")] * 9,
        fails=[fails(401)],
        works=[says("Fine")],
    )
    output = host.run(ROUTE, HELLO)
    loops, failed, works = results(output)
    assert "`recursion_limit` of 8" in loops and "401" in failed
    assert (works, output["messages"][-1]["content"]) == ("Fine", "Carried on")


def test_the_depth_limit(host, model):
    model.plays(*(tasks(task(name, name)) for name in ("clerk", "b", "c", "d")))
    host.run(ROUTE, HELLO)
    assert "B4_E5003" in model.requests[4]["messages"][-1]["content"]


def test_a_childs_tokens_are_not_the_parents(host, model):
    model.plays(tasks(task("clerk", "x")), says("child words"), says("parent"))
    assert host.tokens(ROUTE, HELLO) == ["parent"]
