"""Restores an app's sources from the mirror in a built bundle, by the names in its `b4_sources.json`."""

import json
import os
import posixpath
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from b4c.discovery.tree import is_ignored
from b4c.errors import EnvironmentFault
from b4c.names import LANGGRAPH_FILE, SOURCE_ROOT, WORKSPACE, parent
from b4c.output.bundle import LEDGER

_SOURCES, _MANIFEST = "b4_sources.json", "b4_manifest.py"


def is_bundle(folder: str) -> bool:
    return os.path.isfile(f"{folder}/{_MANIFEST}")


def restore_bundle(bundle: str, folder: str) -> str:
    """Into the empty `folder`. Returns the app's root."""
    try:
        return _restore(Path(bundle), folder)
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise EnvironmentFault(f"the bundle {bundle} is damaged or incomplete: {error}") from None


def _restore(bundle: Path, folder: str) -> str:
    sources: dict[str, str] = json.loads((bundle / _SOURCES).read_bytes())
    # An included package can lie above the app.
    root = folder + "/app" * (1 + max((each.split("/").count("..") for each in sources.values()), default=0))
    os.makedirs(root)

    def copy(bundled: str, source: str) -> None:
        target = os.path.normpath(os.path.join(root, source))
        if not target.startswith(f"{folder}/") or bundled.startswith("/") or ".." in bundled.split("/"):
            raise ValueError(f"it names {bundled!r} as {source!r}, which is no path of an app")
        os.makedirs(parent(target), exist_ok=True)
        shutil.copyfile(bundle / bundled, target)

    folders: dict[str, str] = {}
    for bundled, source in sources.items():
        copy(bundled, source)
        while (bundled := parent(bundled)) and (source := parent(source)):
            folders[bundled] = source
    for bundled in _data_files(bundle):
        above = parent(bundled)
        while above and above not in folders:
            above = parent(above)
        copy(bundled, folders[above] + bundled.removeprefix(above) if above else f"{SOURCE_ROOT}/{bundled}")
    if re.search(r"^ +workspace=", (bundle / _MANIFEST).read_text("utf-8"), re.MULTILINE):
        os.makedirs(f"{root}/{WORKSPACE}", exist_ok=True)
    if reference := _auth_reference(bundle):
        path, _, name = reference.rpartition(":")
        path = posixpath.normpath(path if path.endswith(".py") else path.replace(".", "/") + ".py")
        if path not in sources and (bundle / path).is_file():
            copy(path, path)
        if path in sources or (bundle / path).is_file():
            reference = f"./{sources.get(path, path)}:{name}"
        Path(root, LANGGRAPH_FILE).write_text(json.dumps({"auth": {"path": reference}}))
    return root


def _data_files(bundle: Path) -> Iterator[str]:
    """Plans, skills and the like. A few generated files come along, and do no harm."""
    if (bundle / LEDGER).is_file():
        paths = json.loads((bundle / LEDGER).read_bytes())["files"]
    else:
        paths = [each.relative_to(bundle).as_posix() for each in bundle.rglob("*") if each.is_file()]
    for path in paths:
        is_data = not (
            path.endswith(".py") or path.startswith(("b4run/", f"{WORKSPACE}/")) or is_ignored(path)
        )
        if is_data and ("/" in path or (bundle / path).is_file()):  # an image may lack the Dockerfile
            yield path


def _auth_reference(bundle: Path) -> str | None:
    """What the `auth` of a bundle for LangGraph's server names."""
    if not (bundle / "b4_graphs.py").is_file():
        return None
    reference: str = json.loads((bundle / LANGGRAPH_FILE).read_bytes()).get("auth", {}).get("path", "")
    if reference.startswith("./b4-auth.py:"):  # which checks the app's own at start-up
        found = re.search(r"""__file__,\s+["'](.+)["'],""", (bundle / "b4-auth.py").read_text("utf-8"))
        return found[1] if found else reference
    return reference
