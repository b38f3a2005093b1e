from b4run import ToolContext

from lib.corpus import document_paths


async def read_document(path: str, ctx: ToolContext) -> str:
    """Read a whole document of the corpus.

    Args:
        path: A path that search_corpus gave, such as corpus/retries.md.
    """
    known = await document_paths(ctx)
    if path not in known:
        raise ValueError(f"The corpus has no {path}. It has: {', '.join(known)}")
    return await ctx.fs.read_file(path)
