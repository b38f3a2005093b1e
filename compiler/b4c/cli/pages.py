"""`b4c docs` and `b4c add`, which print pages. A name is looked up in a listing, never joined to a path."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import click

from b4c.errors import EnvironmentFault

from . import options

_PACKAGE = Path(__file__).parents[1]
_LINK_FOLDERS = re.compile(r"^(docs/)?((\.\./)?(tutorial|how-to|reference)/)?")
_CODE = re.compile(r"(?:B4_)?([EW]\d{4})", re.IGNORECASE)

# The other topics that each page covers.
_TOPICS = {
    "access": ("auth-handlers", "jwt", "middleware"),
    "ag-ui": ("copilotkit",),
    "agents": ("retry", "state", "summarization"),
    "approvals": ("permissions", "tool-scope"),
    "apps": ("config", "routes"),
    "background": ("schedules", "webhooks"),
    "checks": ("diff", "drift"),
    "deploy": ("deployment", "edge", "langgraph", "server", "targets"),
    "expose": ("a2a", "mcp-server"),
    "graphs": ("langchain",),
    "index": ("recipes",),
    "langgraph-clients": ("langgraph-runs", "use-stream"),
    "memory": ("distillation", "memory-recall", "memory-stores"),
    "providers": ("cloud-providers", "live-models"),
    "runs": ("costs", "observability", "run-limits"),
    "sandbox": ("sandbox-bubblewrap", "sandbox-docker", "sandbox-kubernetes"),
    "storage": ("postgres", "scaling"),
    "subagents": ("planning", "skills"),
    "support-desk": ("tutorial",),
    "testing": ("scenarios", "scripted-models", "unit-harnesses"),
    "tools": ("types",),
    "toolsets": ("mcp",),
}
ALIASES = {topic: page for page, topics in _TOPICS.items() for topic in topics}


class Page(NamedTuple):
    group: str
    text: str

    @property
    def title(self) -> str:
        return self.text.partition("\n")[0].removeprefix("# ")


@click.command("docs")
@click.argument("topic", required=False)
@options.cwd
def docs(topic: str | None, cwd: str) -> None:
    """Print a page of this version's manual, or a code's section, or list the topics."""
    from .terminal import say

    pages = manual()
    if topic is not None and (code := _CODE.fullmatch(topic.strip())):
        say(_section(pages["errors"], f"B4_{code[1].upper()}"), end_line=False)
        return
    if topic is not None:
        say(_find(pages, topic, "topic", ALIASES).text, end_line=False)
        return
    width = max(map(len, pages))
    for name, page in pages.items():
        also = f" (also: {', '.join(_TOPICS[name])})" if name in _TOPICS else ""
        say(f"{click.style(name.ljust(width), bold=True)}  {page.title}{also}")
    say("\nPrint one with `b4c docs TOPIC`.")


@click.command("add")
@click.argument("name", required=False)
@options.cwd
def add(name: str | None, cwd: str) -> None:
    """Print a guide to adding an integration, or list the guides. It changes no file."""
    from itertools import groupby

    from .terminal import say

    pages = guides()
    if name is not None:
        say(_find(pages, name, "guide").text, end_line=False)
        return
    width = max(map(len, pages))
    for group, names in groupby(pages, lambda each: pages[each].group):
        say(group.capitalize())
        for each in names:
            say(f"  {click.style(each.ljust(width), bold=True)}  {pages[each].title}")
    say("\nPrint one with `b4c add NAME`. Follow it yourself, or give it to a coding agent.")


def manual() -> dict[str, Page]:
    if (folder := _PACKAGE / "manual").is_dir():
        from importlib.metadata import metadata

        readme = metadata("b4c")["Description"]
    else:  # an editable install
        folder = _PACKAGE.parents[1] / "docs"
        readme = (folder.parent / "README.md").read_text("utf-8")
    return {"readme": Page("", readme), **_read(folder, "**/*.md")}


def guides() -> dict[str, Page]:
    return _read(_PACKAGE / "guides", "*/*.md")


def _find(pages: Mapping[str, Page], given: str, noun: str, aliases: Mapping[str, str] | None = None) -> Page:
    """It also takes a name as the pages' links spell it, such as `docs/reference/http.md#events`."""
    from b4run.contract.hints import closest

    name = _LINK_FOLDERS.sub("", given.strip().lower().partition("#")[0]).removesuffix(".md")
    names = {**(aliases or {}), **{each: each for each in pages}}
    if name in names:
        return pages[names[name]]
    match = closest(name[:100], names)
    hint = f"Did you mean `{names[match]}`? " if match else ""
    raise EnvironmentFault(f"there is no {noun} {given[:100]!r}. {hint}The {noun}s are: {', '.join(pages)}.")


def _section(page: Page, code: str) -> str:
    for section in re.split(r"(?m)^(?=## B4_)", page.text):
        if section.startswith(f"## {code}\n"):
            return section.rstrip() + "\n"
    raise EnvironmentFault(f"there is no code {code}. `b4c docs errors` lists them all.")


def _read(folder: Path, pattern: str) -> dict[str, Page]:
    paths = sorted(folder.glob(pattern), key=lambda path: (path.parent, path.stem))
    return {path.stem: Page(path.parent.name, path.read_text("utf-8")) for path in paths}
