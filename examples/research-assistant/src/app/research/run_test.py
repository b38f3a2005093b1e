from b4c.testing import RunResult, Scenario, script


def finds_retries(run: RunResult) -> None:
    assert "corpus/retries.md" in run.tool_results[0].content


def finds_nothing(run: RunResult) -> None:
    assert run.tool_results[0].content == "[]"


def searches(question: str, query: str, answer: str):
    return script().user(question).calls_tool("search_corpus", {"query": query}).replies(answer)


scenarios = [
    Scenario(
        "finds the document",
        input="What is jitter for?",
        fixtures=searches("jitter", "jitter", "It spreads retries out. [corpus/retries.md]"),
        check=finds_retries,
    ),
    Scenario(
        "finds nothing on another subject",
        input="How do volcanoes form?",
        fixtures=searches("volcanoes", "volcanoes", "The corpus does not cover that."),
        check=finds_nothing,
    ),
    Scenario(
        "starts with the plan",
        input="Hello",
        fixtures=script().user("Hello").replies("What shall I look up?"),
        output={
            "todos": [
                {"content": "Split the question into parts", "status": "pending"},
                {"content": "Find evidence for each part", "status": "pending"},
                {"content": "Write the answer, with citations", "status": "pending"},
            ]
        },
    ),
]
