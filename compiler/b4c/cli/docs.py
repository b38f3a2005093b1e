import click

from . import options


@click.command("docs")
@click.argument("topic", required=False)
@options.cwd
def command(topic: str | None, cwd: str) -> None:
    """Print a page of this version's manual, or list the topics."""
    from b4c.cli.pages import ALIASES, find, manual

    from .terminal import say

    pages = manual()
    if topic is not None:
        say(find(pages, topic, "topic", ALIASES).text, end_line=False)
        return
    width = max(map(len, pages))
    for name, page in pages.items():
        say(f"{click.style(name.ljust(width), bold=True)}  {page.title}")
    say("\nPrint one with `b4c docs TOPIC`.")
