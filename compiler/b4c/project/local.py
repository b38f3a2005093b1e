"""What a local project or wheel says about itself."""

import re
import zlib
from collections import defaultdict
from typing import NamedTuple

from packaging.utils import canonicalize_name

from .files import ProjectFiles, pyproject_in, setting, strings

LIMIT = 256 * 1024 * 1024  # of one dependency's files, which are held in memory
_EXTRA = re.compile(r"""extra\s*==\s*["']([^"']*)["']""")


class Unusable(Exception):
    """Its arguments say why a dependency cannot be copied, and what to do."""


class Local(NamedTuple):
    name: str
    path: str  # its folder, or the wheel
    file: str  # the one that describes it
    python: str
    needs: dict[str, list[str]]  # by extra, with "" for what it always needs
    unpacked: dict[str, bytes] | None = None  # a wheel's files


def read_folder(files: ProjectFiles, folder: str) -> Local:
    file = pyproject_in(folder)
    extras = files.value(file, "project.optional-dependencies", dict)
    needs = {str(canonicalize_name(extra)): strings(lines) for extra, lines in extras.items()}
    needs[""] = list(map(str, files.value(file, "project.dependencies", list)))
    name = canonicalize_name(str(setting(files.toml(file), "project.name") or ""))
    return Local(name, folder, file, files.value(file, "project.requires-python", str), needs)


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
        for extra in _EXTRA.findall(line) or [""]:
            needs[str(canonicalize_name(extra))].append(_for_extra(line, extra))
    name = canonicalize_name(metadata.get("Name", ""))
    return Local(name, path, path, metadata.get("Requires-Python", ""), dict(needs), unpacked)


def _for_extra(line: str, extra: str) -> str:
    """With the tests of `extra` decided, because a requirements file has no extra."""
    always, never = 'python_version >= "3"', 'python_version < "3"'
    decided = _EXTRA.sub(lambda test: always if test[1] == extra else never, line)
    return re.sub(rf"\s*(;|\band)\s*{always}$", "", decided) if extra else line


def refuse_if_large(size: int) -> None:
    if size > LIMIT:
        hint = "Publish it to an index, or give its data to the server at run time."
        raise Unusable(f"has {size:,} bytes of files, and the limit is {LIMIT // 2**20} MiB", hint)
