"""Asks a model for a summary, in pieces that it can read."""

from collections.abc import Sequence

from langchain_core.messages import HumanMessage, SystemMessage
from langgraph.config import get_config

from ...api.agent import Agent
from ...models import Model, ask
from ...models.endings import IncompleteAnswer, ending_of
from ...models.sizes import cut_text, text_size
from ...models.window import RequestTooLarge

_INSTRUCTION = (
    "Summarise this conversation for the assistant that will continue it. Keep the goals, decisions, facts, "
    "names, numbers and open questions, and what tools found or changed. Answer with the summary alone."
)
_USUAL_PIECE = 200_000  # bytes of one request to a model whose window is not known
_LEAST_PIECE = 1000


class Summarizer:
    """The model has no tools, and nothing is streamed to a client of any host."""

    def __init__(self, agent: Agent) -> None:
        self._model = Model(agent)

    async def summarize(self, summary: str | None, lines: Sequence[str]) -> str | None:
        """Carries `summary` on through the lines. It is blank if any of the model's answers was."""
        if not self._model.ready:
            await self._model.prepare([])
        config = get_config().copy()
        config["tags"] = [*config.get("tags", ()), "nostream"]
        size, done = max(self._model.window.room() or _USUAL_PIECE, _LEAST_PIECE), 0
        while done < len(lines):
            piece, end = _piece(summary, lines, done, size - len(_INSTRUCTION))
            try:
                answer, _ = await ask(
                    self._model,
                    [SystemMessage(_INSTRUCTION, id=None), HumanMessage(piece)],
                    config,
                    lambda *event: False,
                )
            except RequestTooLarge:
                if (size := text_size(piece) // 2) < _LEAST_PIECE:
                    raise
                continue
            if (ending := ending_of(answer)).kind != "normal":  # a refusal's words are no summary
                raise IncompleteAnswer(ending)
            if not (summary := str(answer.text)).strip():
                break
            done = end
        return summary


def _piece(summary: str | None, lines: Sequence[str], start: int, size: int) -> tuple[str, int]:
    """The summary so far and the lines that fit after it, and the index of the first that does not."""
    parts = [f"Summary so far: {cut_text(summary, size // 2)}"] if summary else []
    room = size - sum(map(text_size, parts))
    parts.append(cut_text(lines[start], room))  # one message costs one request at most
    room -= text_size(parts[-1])
    end = start + 1
    while end < len(lines) and (room := room - text_size(lines[end]) - 2) >= 0:
        parts.append(lines[end])
        end += 1
    return "\n\n".join(parts), end
