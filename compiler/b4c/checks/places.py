"""Whether the places that `b4_config.py` names exist, and `src/api.py` has a use."""

from collections.abc import Iterator

from b4c.diagnostics import Diagnostic
from b4c.discovery.tree import Tree
from b4c.names import CONFIG_FILE, SOURCE_ROOT, Places, root_name
from b4run.contract.codes import Code


def check_places(places: Places, tree: Tree) -> Iterator[Diagnostic]:
    moved = [(name, path) for name, path in places._asdict().items() if path != getattr(Places(), name)]
    for option, paths in moved:
        for path in paths if option == "include" else [paths]:
            if path not in tree.folders and not (option == "include" and _is_module(path, tree)):
                message = f"`{option}` names `{path}`, but the app has no such folder"
                hint = "The path starts at the app's root, and its letter case counts."
                yield Diagnostic(Code.CONFIG, message, CONFIG_FILE, hint, ("config", option))
    for root in places.roots:
        twin = f"{SOURCE_ROOT}/{root_name(root)}"
        if twin in tree.folders or f"{twin}.py" in tree.files:
            message = f"`{root}` and `{twin}` would both be imported as `{root_name(root)}`"
            yield Diagnostic(Code.NAME_CLASH, message, CONFIG_FILE, "Rename one of them.", ("config",))


def _is_module(path: str, tree: Tree) -> bool:
    return path.endswith(".py") and path in tree.files


def unused_api(file: str) -> Diagnostic:
    hint = "Export an ASGI app, such as `app = FastAPI()`."
    return Diagnostic(Code.HOSTING, "the file defines no `app`, and nothing imports it", file, hint)
