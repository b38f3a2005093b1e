"""The packages that LangGraph's server would install, and whether a bundle would too."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from b4c import ir
from b4c.project.files import PYPROJECT, ProjectFiles, project_name, pyproject_in, setting, strings

from .settings import Note


def carry_packages(
    root: str, settings: dict[str, Any], local: Sequence[str], project: ir.Project, notes: list[Note]
) -> str | None:
    """The text of a `pyproject.toml`, if the project has none and needs one."""
    files = ProjectFiles(root, [])
    own = {canonicalize_name(str(setting(files.toml(pyproject_in(each)), "project.name"))) for each in local}
    missing: dict[str, Requirement] = {}
    for place, line in _listed(files, settings, local):
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            requirement = None
        if requirement is None or not files.can_ship(place, requirement.name, requirement.url):
            # Not quoted: an address may hold a credential.
            notes.append(
                Note(
                    place,
                    f"It is an installer's option, or has its own source. See that `{PYPROJECT}` has it.",
                )
            )
        elif canonicalize_name(requirement.name) not in (*project.declared, *own):
            missing[str(requirement)] = requirement
    version = re.match(r"3\.(\d{1,2})\b", str(settings.get("python_version")))
    python = version[0] if version and int(version[1]) > int(project.python[2:]) else None
    if any(os.path.lexists(f"{root}/{name}") for name in (PYPROJECT, "setup.py")):
        if missing:
            names = ", ".join(each.name if each.url else line for line, each in missing.items())
            notes.append(Note("dependencies", f"Add these under `[project]` in `{PYPROJECT}`: {names}."))
        if python:
            notes.append(Note("python_version", f'Set `requires-python = ">={python}"` in `{PYPROJECT}`.'))
        return None
    if not (missing or python):
        return None
    name = project_name(root, (canonicalize_name(each.name) for each in missing.values()))
    lines = "".join(f"  {json.dumps(line, ensure_ascii=False)},\n" for line in missing)
    return (
        f'[project]\nname = "{name}"\nversion = "0.1.0"\n'
        f'requires-python = ">={python or project.python}"\ndependencies = [\n{lines}]\n'
    )


def is_local(dependency: str) -> bool:
    return dependency.startswith(".")


def _listed(files: ProjectFiles, settings: dict[str, Any], local: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each requirement, after the place where it stands."""
    for index, line in enumerate(strings(settings.get("dependencies"))):
        if not is_local(line):
            yield f"dependencies[{index}]", line
    for folder in (".", *local):
        file = pyproject_in(folder)
        declared = setting(files.toml(file), "project.dependencies")
        if declared is None:
            file = os.path.normpath(f"{folder}/requirements.txt")
            for number, line in enumerate(files.text(file).splitlines(), 1):
                if line := re.split(r"(?:^|\s)(?:#|--hash)|\\$", line)[0].strip():
                    yield f"{file}:{number}", line
        elif folder != ".":
            # Without its source, a private package's name would be looked up in the public index.
            sources = set(map(canonicalize_name, files.value(file, "tool.uv.sources", dict)))
            for line in strings(declared):
                name = canonicalize_name(re.split(r"[^\w.-]", line.strip())[0])
                yield (f"{name} in {file}", "") if name in sources else (file, line)
