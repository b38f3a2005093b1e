"""What a local project or wheel says about itself."""

import os
import re
import zlib
from collections import defaultdict
from typing import NamedTuple

from packaging.utils import canonicalize_name

from .files import EXTRA, ProjectFiles, decide_extra, pyproject_in, setting, strings
from .poetry import poetry_needs, poetry_python
from .requirements_file import Line, read_requirements, read_setup

LIMIT = 256 * 1024 * 1024  # of one dependency's files, which are held in memory


class Unusable(Exception):
    """Its arguments say why a dependency cannot be copied, and what to do."""


class Local(NamedTuple):
    name: str
    path: str  # its folder, or the wheel
    file: str  # the one that describes it
    python: str
    needs: dict[str, list[str]]  # by extra, with "" for what it always needs
    unpacked: dict[str, bytes] | None = None  # a wheel's files
    listed: tuple[Line, ...] = ()  # what a folder always needs, and its constraints, each with its file


def read_folder(files: ProjectFiles, folder: str) -> Local:
    file = pyproject_in(folder)
    document = files.toml(file)
    extras = files.value(file, "project.optional-dependencies", dict)
    by_poetry = poetry_needs(document)
    needs = by_poetry | {str(canonicalize_name(extra)): strings(lines) for extra, lines in extras.items()}
    own = files.value(file, "project.dependencies", list) or by_poetry[""]
    lines = [Line(str(each), file) for each in own] or _listed_elsewhere(files, folder)
    needs[""] = [each.text for each in lines if not each.is_constraint]
    python = files.value(file, "project.requires-python", str) or poetry_python(document)
    return Local(files.name_of(folder), folder, file, python, needs, listed=tuple(lines))


def _listed_elsewhere(files: ProjectFiles, folder: str) -> list[Line]:
    """The requirements of a project whose `pyproject.toml` lists none."""
    dynamic = setting(files.toml(pyproject_in(folder)), "tool.setuptools.dynamic.dependencies.file")
    paths = (files.path(folder, name) for name in strings(dynamic) or ["requirements.txt"])
    found = [path for path in paths if os.path.isfile(f"{files.root}/{path}")]
    lines = [line for path in found for line in read_requirements(files, path, folder)]
    return lines + (read_setup(files, files.path(folder, "setup.py")) or [])


def read_wheel(files: ProjectFiles, path: str) -> Local:
    import email  # few apps have a wheel
    import zipfile

    try:
        with zipfile.ZipFile(f"{files.root}/{path}") as wheel:
            members = [each for each in wheel.infolist() if not each.is_dir()]
            refuse_if_large(sum(each.file_size for each in members))
            unpacked = {each.filename: wheel.read(each) for each in members}
        if any({"", ".", ".."} & {*name.split("/")} for name in unpacked):
            raise ValueError("a path in it leaves the wheel")
        described = [name for name in unpacked if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)]
        if len(described) != 1:
            raise ValueError("it needs one `METADATA` file")
    except (OSError, ValueError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise Unusable(
            f"comes from `{path}`, which is not a usable wheel: {reason}", "Build it again."
        ) from None
    metadata = email.message_from_string(unpacked[described[0]].decode(errors="replace"))
    needs = defaultdict(list)
    for line in metadata.get_all("Requires-Dist", ()):
        for extra in map(canonicalize_name, EXTRA.findall(line) or [""]):
            needs[str(extra)].append(decide_extra(line, extra))
    name = canonicalize_name(metadata.get("Name", ""))
    return Local(name, path, path, metadata.get("Requires-Python", ""), dict(needs), unpacked)


def refuse_if_large(size: int) -> None:
    if size > LIMIT:
        hint = "Publish it to an index, or give its data to the server at run time."
        raise Unusable(f"has {size:,} bytes of files, and the limit is {LIMIT // 2**20} MiB", hint)
