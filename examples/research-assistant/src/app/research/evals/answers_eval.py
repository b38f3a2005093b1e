from b4c.evals import Case, Eval, custom, gate, llm_judge
from b4c.testing import RunResult, script

CRITERIA = "The output answers the question, and agrees with what was expected."


def question(text: str, query: str, source: str, answer: str) -> Case:
    """The fixtures play the agent and the judge in a replay. `b4c eval --live` asks real models."""
    return Case(
        name=query,
        input=text,
        expected=answer,
        metadata={"source": source},
        fixtures=script()
        .user(text)
        .calls_tool("search_corpus", {"query": query})
        .replies(f"{answer} [{source}]")
        .user(CRITERIA)
        .replies({"score": 1, "reason": "A scripted verdict."}),
    )


def cites_what_it_found(run: RunResult, case: Case) -> bool:
    source = case.metadata["source"]
    found = any(source in result.content for result in run.tool_results if not result.is_error)
    return found and f"[{source}]" in run.final_message


eval = Eval(
    name="answers",
    dataset=[
        question(
            "Why add jitter to retries?",
            query="jitter",
            source="corpus/retries.md",
            answer="It keeps clients that failed together from retrying together.",
        ),
        question(
            "How can a POST be made safe to repeat?",
            query="idempotency key",
            source="corpus/idempotency.md",
            answer="Send the same idempotency key with every attempt.",
        ),
        question(
            "May a cache store a no-cache response?",
            query="no-cache",
            source="corpus/caching.md",
            answer="Yes, but it must check with the server before each reuse.",
        ),
    ],
    scorers=[custom(cites_what_it_found, threshold=1), llm_judge(CRITERIA, threshold=0.7)],
    gate=gate.per_scorer(),
)
