"""Whether files are where b4c looks for them: the folders that the config names, the gates, `src/api.py`."""

import os
import re
from collections.abc import Iterable, Iterator

from b4c.diagnostics import Diagnostic
from b4c.discovery.tree import Tree
from b4c.names import CONFIG_FILE, SOURCE_ROOT, Places, parent, root_name
from b4run.contract.codes import Code

_GATE = r"(middleware|thread[-_]?access)(?:/__init__)?\.py"
_DECISIONS = re.compile(rb"b4run\b[\s\S]*\b(allow|reject|ThreadAccess)\b")


def check_places(places: Places, tree: Tree) -> Iterator[Diagnostic]:
    moved = [(name, path) for name, path in places._asdict().items() if path != getattr(Places(), name)]
    for option, paths in moved:
        for path in paths if isinstance(paths, tuple) else [paths]:
            may_be_file = option == "data_files" or (option == "include" and path.endswith(".py"))
            if path not in tree.folders and not (may_be_file and path in tree.files):
                kind = "file or folder" if option == "data_files" else "folder"
                message = f"`{option}` names `{path}`, but the app has no such {kind}"
                hint = "The path starts at the app's root, and its letter case counts."
                yield Diagnostic(Code.CONFIG, message, CONFIG_FILE, hint, ("config", option))
    for root in () if places.keeps_src else (*places.roots, *places.nested):
        twin = f"{SOURCE_ROOT}/{root_name(root)}"
        if twin in tree.folders or f"{twin}.py" in tree.files:
            message = f"`{root}` and `{twin}` would both be imported as `{root_name(root)}`"
            yield Diagnostic(Code.NAME_CLASH, message, CONFIG_FILE, "Rename one of them.", ("config",))


def unused_api(file: str) -> Diagnostic:
    hint = "Export an ASGI app, such as `app = FastAPI()`."
    return Diagnostic(Code.HOSTING, "the file defines no `app`, and nothing imports it", file, hint)


def check_misplaced_gates(
    root: str, places: Places, paths: Iterable[str], known: Iterable[str], imported: set[str]
) -> Iterator[Diagnostic]:
    """A gate in the wrong place would leave the server open, and nothing would show it.

    `known` are the gates that were found. A file that the app imports is in use, wherever it is.
    """
    app_dir, home = places.app_dir, places.server_dir
    near = rf"{SOURCE_ROOT}/|{re.escape(home)}/|{re.escape(parent(app_dir))}/|{re.escape(app_dir)}/(?:.*/)?"
    gate = re.compile(f"(?:{near})?{_GATE}", re.I)
    named = {
        path
        for path in (*paths, *os.listdir(root))
        if "middleware" in (name := path.lower()) or "thread" in name
    }
    for path in sorted(named - imported - set(known)):
        if (match := gate.fullmatch(path)) and _is_written_as_a_gate(f"{root}/{path}"):
            is_middleware = match[1].lower() == "middleware"
            code = Code.MIDDLEWARE_LOAD if is_middleware else Code.THREAD_POLICY_LOAD
            hint = f"An app has one, at `{home}/{'middleware' if is_middleware else 'thread_access'}.py`."
            yield Diagnostic(code, "this gate would never run, because of its name or its place", path, hint)


def _is_written_as_a_gate(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return bool(_DECISIONS.search(file.read(64 * 1024)))
