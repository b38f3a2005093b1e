"""The apps that `b4c init` creates: one folder of Jinja templates each, laid over `common`."""

import importlib.metadata
import json
import os
import re
from pathlib import Path

import jinja2

from b4c.errors import EnvironmentFault
from b4c.project.files import project_name

AGENT_NOTES = "AGENTS.md"


def create(root: str, template: str) -> list[str]:
    """Writes the app, and returns its paths. If any of them exists, nothing is written.

    The exception is `AGENTS.md`: the app works without b4c's, so the user's own stays in its place.
    """
    values = {"name": project_name(root), "source": _own_source()}
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
    files = {
        # Packaging tools treat names that start with a dot specially, so templates spell it out.
        source.relative_to(folder).as_posix().removesuffix(".jinja").replace("dot-", "."): source
        for folder in (Path(__file__).parent / "common", Path(__file__).parent / template)
        for source in sorted(folder.rglob("*.jinja"))
    }
    if os.path.lexists(f"{root}/{AGENT_NOTES}"):
        del files[AGENT_NOTES]
    if taken := [path for path in files if os.path.lexists(f"{root}/{path}")]:
        raise EnvironmentFault(f"{root} already has {', '.join(taken)}. Choose a new or empty folder.")
    for path, source in files.items():
        target = Path(root, path)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(environment.from_string(source.read_text("utf-8")).render(values), "utf-8")
    return list(files)


def _own_source() -> str:
    """Where CI can install this very b4c from. Never its bare name, which an index may give to anyone."""
    origin = json.loads(importlib.metadata.distribution("b4c").read_text("direct_url.json") or "{}")
    commit = origin.get("vcs_info", {}).get("commit_id")
    if commit and re.fullmatch(r"https://[\w./~-]+", origin["url"]):
        return f"git+{origin['url']}@{commit}"
    return "${{ vars.B4C_SOURCE }}"
