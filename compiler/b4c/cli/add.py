import click

from . import options


@click.command("add")
@click.argument("name", required=False)
@options.cwd
def command(name: str | None, cwd: str) -> None:
    """Print a guide to adding an integration, or list the guides. It changes no file."""
    from itertools import groupby

    from b4c.cli.pages import find, guides

    from .terminal import say

    pages = guides()
    if name is not None:
        say(find(pages, name, "guide").text, end_line=False)
        return
    width = max(map(len, pages))
    for group, names in groupby(pages, lambda each: pages[each].group):
        say(group.capitalize())
        for each in names:
            say(f"  {click.style(each.ljust(width), bold=True)}  {pages[each].title}")
    say("\nPrint one with `b4c add NAME`. Follow it yourself, or give it to a coding agent.")
