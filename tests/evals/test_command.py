"""`b4c eval` on real apps, with a scripted provider for live runs."""

import json
import re
from xml.etree import ElementTree

from tests.project.test_docs import example_app
from tests.support.apps import REPOSITORY, agent
from tests.support.model import calls, fails, says
from tests.support.terminal import in_terminal

IMPORTS = "from b4c.evals import *\nfrom b4c.testing import script\n"
PAGE = REPOSITORY / "docs/how-to/evals.md"


def eval_file(arguments):
    return f"{IMPORTS}eval = Eval({arguments})\n"


def test_the_manuals_example_prints_what_the_page_shows(make_app):
    shown = in_terminal(make_app(example_app(PAGE)), "eval", "src/app/orders", env={"NO_COLOR": "1"})
    bar, _, table = shown.replace("\r\n", "\n").partition("\n")
    assert "1/1" in bar
    assert table == re.search(r"\$ b4c eval\n(.*?)```", PAGE.read_text(), re.S)[1]


def test_record_then_replay_with_faults_kept_to_their_own_evals(make_app, model):
    evals = "src/app/(shop)/chat/[tenant]/evals"
    rows = [{"name": "a/b", "input": "one"}, {"name": "a b", "input": "two"}, {"input": "down"}]
    inline = [{"match": {"userMessage": text}, "response": {"content": '{"score": 1}'}} for text in ("", "K")]
    rows = [
        {"input": {"tenant": "t", "messages": [{"role": "user", "content": r.pop("input")}]}, **r}
        for r in rows
    ]
    rows.append({**rows[0], "name": "inline", "fixtures": inline})
    app = make_app(
        {
            "src/app/(shop)/chat/[tenant]/index.py": agent(),
            f"{evals}/q_eval.py": eval_file('"q", "cases.jsonl", [llm_judge("Kind?")], threshold=0.9'),
            f"{evals}/cases.jsonl": "\n".join(map(json.dumps, rows)),
        }
    )
    model.plays(*[says('{"score": 0.75}')] * 2, one=[says("First")], two=[says("Second")], down=[fails(400)])
    recording = app.b4c("eval", "--record", status=1, env=model.env)
    assert "skipped record (inline fixtures): inline" in recording.stdout
    assert "not recorded" in recording.stdout
    assert (len(model.requests), len(list((app.root / evals).glob("q.a-b-*.fixtures.json")))) == (5, 2)

    model.plays()
    app.write(
        {
            f"{evals}/bad_eval.py": eval_file('"bad", "bad.jsonl", [exact_match()]'),
            f"{evals}/bad.jsonl": '{"input": "a"}\n{oops}',
            f"{evals}/raises_eval.py": "1 / 0",
            "src/evals/lost_eval.py": eval_file('"lost", [Case("a")], [exact_match()]'),
        }
    )
    replay = app.b4c("eval", "--json", "--junit", "out/junit.xml", status=1, env=model.env)
    assert not model.requests and "4/4" not in replay.stderr
    report = json.loads((app.root / ".b4/eval-report.json").read_text())
    cases = report["evals"][0]["cases"]
    assert [(case["output"], case["mean"]) for case in cases[:2]] == [("First", 0.75), ("Second", 0.75)]
    assert "b4c eval --record" in cases[2]["error"] and cases[3]["passed"]
    bad, raises, lost = (each["message"] for each in report["errors"])
    assert bad.startswith(f"{evals}/bad.jsonl:2:") and "ZeroDivisionError" in raises and "`route=`" in lost
    assert ElementTree.parse(app.root / "out/junit.xml").getroot().get("errors") == "4"


def test_a_recording_of_another_prompt_or_other_tools_fails_even_without_a_gate(make_app, model):
    prompt = 'system_prompt=f"Refund up to $100. It is {datetime.now()}, and you are {uuid4()}."'
    source = agent(prompt, "from datetime import datetime; from uuid import uuid4")
    pay = 'def pay(cents: int) -> str:\n    """Pay."""\n    return "paid"\n'
    files = {
        f"src/app/{name}/{path}": text
        for name in ("same", "prompt", "tool", "judge")
        for path, text in {
            "index.py": source,
            "tools/pay.py": pay,
            "evals/q_eval.py": eval_file(f'"{name}", [Case("hi")], [llm_judge("Kind?")]'),
        }.items()
    }
    paused = {
        "src/app/paused/index.py": agent('tools={"approve": ["pay"]}'),
        "src/app/paused/tools/pay.py": pay,
        "src/app/paused/evals/q_eval.py": eval_file('"paused", [Case("settle")], [llm_judge("Kind?")]'),
    }
    app = make_app({**files, **paused, "workspace/AGENTS.md": "Be brief."})
    model.plays(*[says('{"score": 1}')] * 9, settle=[calls("pay", cents=5)])
    app.b4c("eval", "--record", env=model.env)
    app.write(
        {
            "src/app/same/tools/pay.py": pay.replace("paid", "done"),
            "src/app/prompt/index.py": source.replace("$100", "$900"),
            "src/app/tool/tools/pay.py": pay.replace("Pay.", "Never call this."),
            "src/app/judge/evals/q_eval.py": files["src/app/judge/evals/q_eval.py"].replace("?", "? Rude?"),
        }
    )
    app.b4c("eval", "--json", status=1)
    report = json.loads((app.root / ".b4/eval-report.json").read_text())
    stale = {
        e["name"]: re.findall(r"recordedWith\.(\w+)", e["cases"][0]["error"] or "") for e in report["evals"]
    }
    assert stale.pop("paused") == []
    assert stale == {"same": [], "prompt": ["systemPrompt"], "tool": ["tools"], "judge": ["userMessages"]}
    assert len(report["errors"]) == 3


def test_cases_do_not_see_each_others_files_and_a_missing_key_is_named(make_app):
    app = make_app(
        {
            "workspace/log.txt": "start",
            "src/app/w/index.py": """
                async def workflow(state: dict, ctx) -> dict:
                    return {"log": await ctx.tools.note(word=state["word"])}
            """,
            "src/app/w/tools/note.py": '''
                import asyncio
                from b4run import ToolContext

                both = asyncio.Barrier(2)

                async def note(word: str, ctx: ToolContext) -> str:
                    """Add a word, while another case does too."""
                    await ctx.fs.write_file("log.txt", f"{await ctx.fs.read_file('log.txt')} {word}")
                    await asyncio.wait_for(both.wait(), 30)
                    return await ctx.fs.read_file("log.txt") + (await ctx.fs.read_file("seed.txt"))
            ''',
            "src/app/w/evals/w_eval.py": eval_file(
                '"w", [Case({"word": w}, expected={"log": f"start {w}!"}) for w in "abcd"], '
                "[json_equals(select=lambda run: run.output)], threshold=1, "
                'setup=lambda app, case: (app.workspace / "seed.txt").write_text("!")'
            ),
            "src/app/z/index.py": agent(),
            "src/app/z/evals/z_eval.py": eval_file(
                '"z", [Case("a", fixtures=script().user("a").replies("b"))], [contains("b")]'
            ),
        }
    )
    done = app.b4c("eval", "--live", "--concurrency", "2", status=2)
    assert "PASS  4 of 4 cases passed" in done.stdout
    assert "OPENAI_API_KEY is not set" in done.stderr
    assert (app.root / "workspace/log.txt").read_text() == "start"


def test_usage(make_app):
    app = make_app({"src/app/a/index.py": agent()})
    assert "not both" in app.b4c("eval", "--live", "--record", status=2).stderr
    assert "Put PATH before --json" in app.b4c("eval", "--json", "src/app/a", status=2).stderr
