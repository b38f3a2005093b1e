from typing import Annotated

from b4run import ToolContext
from pydantic import Field


async def save_report(
    name: Annotated[str, Field(pattern="^[a-z0-9-]{1,60}$")], text: str, ctx: ToolContext
) -> str:
    """Save a finished report, replacing any report of that name.

    Args:
        name: A short name of lower-case letters, digits and hyphens.
        text: The report, in Markdown.
    """
    path = f"reports/{name}.md"
    await ctx.fs.write_file(path, text)
    return f"Saved {path}"
