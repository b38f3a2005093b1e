import re

from b4run import ToolContext
from pydantic import BaseModel

from lib.corpus import document_paths


class Hit(BaseModel):
    path: str
    excerpt: str


async def search_corpus(query: str, ctx: ToolContext) -> list[Hit]:
    """Find up to three documents, best first, each with its best paragraph.

    Args:
        query: A few keywords. Only whole words match.
    """
    wanted = _words(query)
    hits = []
    for path in await document_paths(ctx):
        paragraphs = re.split(r"\n\s*\n", await ctx.fs.read_file(path))
        best = max(paragraphs, key=lambda paragraph: len(wanted & _words(paragraph)))
        if score := len(wanted & _words(best)):
            hits.append((score, Hit(path=path, excerpt=best.strip()[:500])))
    hits.sort(key=lambda scored: -scored[0])
    return [hit for _, hit in hits[:3]]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
