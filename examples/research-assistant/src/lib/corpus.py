from b4run import ToolContext


async def document_paths(ctx: ToolContext) -> list[str]:
    """The Markdown files in workspace/corpus, as answers cite them."""
    return [f"corpus/{name}" for name in await ctx.fs.list_dir("corpus") if name.lower().endswith(".md")]
