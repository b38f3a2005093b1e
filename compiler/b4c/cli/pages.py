"""The pages that `b4c docs` and `b4c add` print. A name is looked up in a listing, never joined to a path."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from b4c.errors import EnvironmentFault
from b4run.contract.hints import closest

_PACKAGE = Path(__file__).parents[1]

# Words that people try, for topics that have another name.
ALIASES = {
    "cli": "commands",
    "config": "apps",
    "deployment": "targets",
    "mcp": "toolsets",
    "middleware": "access",
    "retry": "agents",
    "routes": "apps",
    "state": "agents",
}


class Page(NamedTuple):
    group: str
    text: str

    @property
    def title(self) -> str:
        return self.text.partition("\n")[0].removeprefix("# ")


def manual() -> dict[str, Page]:
    if (folder := _PACKAGE / "manual").is_dir():
        from importlib.metadata import metadata

        readme = metadata("b4c")["Description"]
    else:  # an editable install
        folder = _PACKAGE.parents[1] / "docs"
        readme = (folder.parent / "README.md").read_text("utf-8")
    return {"readme": Page("", readme), **_read(folder, "*.md")}


def guides() -> dict[str, Page]:
    return _read(_PACKAGE / "guides", "*/*.md")


def find(pages: Mapping[str, Page], given: str, noun: str, aliases: Mapping[str, str] | None = None) -> Page:
    """It also takes a name as the pages' links spell it, such as `docs/http.md#events`."""
    name = given.strip().lower().partition("#")[0].removeprefix("docs/").removesuffix(".md")
    names = {**(aliases or {}), **{each: each for each in pages}}
    if name in names:
        return pages[names[name]]
    match = closest(name[:100], names)
    hint = f"Did you mean `{names[match]}`? " if match else ""
    raise EnvironmentFault(f"there is no {noun} {given[:100]!r}. {hint}The {noun}s are: {', '.join(pages)}.")


def _read(folder: Path, pattern: str) -> dict[str, Page]:
    paths = sorted(folder.glob(pattern), key=lambda path: (path.parent, path.stem))
    return {path.stem: Page(path.parent.name, path.read_text("utf-8")) for path in paths}
