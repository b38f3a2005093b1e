"""Which folders are routes, and which files beside them are tools, state, reducers and markers."""

import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple

from b4c import ir
from b4c.diagnostics import Diagnostic, saved_as_text
from b4c.names import APP_DIR, CONFIG_FILE, SOURCE_ROOT, TOOLS_DIR, WORKSPACE, Places, parent, segment, stem
from b4run.contract.capabilities import NAME, NAME_HINT
from b4run.contract.codes import Code

from .tree import Folder, Tree

_EMPTY = Folder([], [])


class RouteFolder(NamedTuple):
    id: str
    params: tuple[ir.Param, ...]
    file: str  # its index.py
    state: str | None
    tools: tuple[str, ...]
    toolsets: tuple[str, ...]
    reducers: tuple[str, ...]
    plan: str | None
    route_memory: str | None
    memory: str | None
    schedule: str | None
    skills: tuple[str, ...]
    skill_folders: tuple[str, ...]  # they hold data, also when a name keeps one from being a skill
    children: tuple[ir.Child, ...]
    features: tuple[ir.Feature, ...]


class AppLayout(NamedTuple):
    routes: list[RouteFolder]
    shared_tools: tuple[str, ...]
    shared_toolsets: tuple[str, ...]
    config: str | None
    api: str | None
    features: tuple[ir.Feature, ...]
    diagnostics: list[Diagnostic]


class _Finder:
    """Looks up conventional names in any letter case, as macOS and Windows users' disks do."""

    def __init__(self, tree: Tree, places: Places, is_secret: Callable[[str], bool]) -> None:
        self.tree = tree
        self.is_secret = is_secret
        self.places = places
        self.diagnostics: list[Diagnostic] = []
        # Most of the names that are looked up are absent, which one search of this text shows.
        self._names: dict[str | None, str] = {
            path: "/".join(each.files + each.folders).lower() for path, each in tree.folders.items()
        }

    def listing(self, folder: str | None) -> Folder:
        return self.tree.folders.get(folder, _EMPTY) if folder else _EMPTY

    def file(self, folder: str | None, name: str) -> str | None:
        if name not in self._names.get(folder, ""):
            return None
        files = self.listing(folder).files
        found = self._pick(folder, name, files)
        if not found and (saved := self._pick(folder, f"{name}.txt", files)):
            self.diagnostics.append(saved_as_text(saved))
        return found

    def marker(self, folder: str, name: str) -> str | None:
        """A marker file's text goes into the bundle, so one that must stay out counts as absent."""
        found = self.file(folder, name)
        return None if found and self.is_secret(found) else found

    def folder(self, folder: str | None, name: str) -> str | None:
        if name not in self._names.get(folder, ""):
            return None
        return self._pick(folder, name, self.listing(folder).folders)

    def public_folders(self, folder: str | None) -> list[str]:
        names = self.listing(folder).folders
        return [f"{folder}/{name}" for name in names if name[0] != "_"] if names else []

    def modules(self, folder: str | None) -> tuple[str, ...]:
        found, names = [], self.listing(folder).files
        for name in names:
            if name[0] == "_":
                continue
            if name[-3:].lower() == ".py":
                if "test" not in name or not _tests_a_neighbour(name, names):
                    found.append(f"{folder}/{name}")
            elif name.lower().endswith(".py.txt") and name[:-4] not in names:
                self.diagnostics.append(saved_as_text(f"{folder}/{name}"))
        return tuple(found)

    def _pick(self, folder: str | None, name: str, names: list[str]) -> str | None:
        found = [f"{folder}/{each}" for each in names if each.lower() == name]
        for extra in found[1:]:
            message = f"this and `{found[0]}` differ only in letter case, and either could be meant"
            self.diagnostics.append(Diagnostic(Code.NAME_CLASH, message, extra, "Remove one of them."))
        return found[0] if found else None


def _tests_a_neighbour(name: str, names: list[str]) -> bool:
    """`test_greet.py` is a test beside `greet.py`. Alone, as `test_connection.py` may be, it is a tool."""
    tested = {name.removeprefix("test_"), name.replace("_test.py", ".py")} - {name}
    return name == "conftest.py" or any(each in names for each in tested)


def _tools(find: _Finder, folder: str | None) -> tuple[str, ...]:
    for below in find.public_folders(folder):
        name = below.rpartition("/")[2]
        files = {each.lower() for each in find.listing(below).files}
        if "index.py" in files and find.modules(folder):
            message = "this is no route, because it is among a route's tools"
            hint = "Move it out of `tools`."
        elif any(each.endswith(".py") for each in files) and "index.py" not in files and name != "tests":
            message = "nothing in this folder is a tool, because a tool is a file directly in `tools`"
            hint = f"Move the tools up. If it holds their helpers, name it `_{name}`."
        else:
            continue
        find.diagnostics.append(Diagnostic(Code.NO_EFFECT, message, below, hint))
    return tuple(sorted(find.modules(folder), key=stem))


def find_layout(tree: Tree, places: Places, is_secret: Callable[[str], bool]) -> AppLayout:
    find = _Finder(tree, places, is_secret)
    routes = sorted(_routes(find), key=lambda route: (route.id, route.file))
    if not routes and not find.diagnostics:
        hint = (
            f"Add `{places.app_dir}/hello/index.py` that exports an `agent`, `workflow`, `graph` or `chain`."
        )
        if places.app_dir == APP_DIR and (spelled := find.folder(SOURCE_ROOT, "app")) not in (None, APP_DIR):
            hint = f"Rename `{spelled}` to `{APP_DIR}`, in lower case."
        find.diagnostics.append(Diagnostic(Code.NO_ROUTES, "the app has no routes", places.app_dir, hint))
    toolsets = find.modules(find.folder(places.server_dir, "toolsets"))
    features = _features(
        middleware=find.file(places.server_dir, "middleware.py"),
        thread_access=find.file(places.server_dir, "thread_access.py"),
        lifespan=find.file(places.server_dir, "lifespan.py"),
        toolsets=_first(toolsets),
        workspace=WORKSPACE if WORKSPACE in tree.folders else None,
    )
    tools_dir = find.folder(SOURCE_ROOT, "tools") if places.tools_dir == TOOLS_DIR else places.tools_dir
    shared_tools, api = _tools(find, tools_dir), find.file(places.server_dir, "api.py")
    config = CONFIG_FILE if CONFIG_FILE in tree.files else None
    find.diagnostics += _misnamed_notes(find.listing(WORKSPACE).files)
    return AppLayout(routes, shared_tools, toolsets, config, api, features, find.diagnostics)


def _misnamed_notes(names: list[str]) -> Iterator[Diagnostic]:
    for name in () if "AGENTS.md" in names else names:
        if name.lower() == "agents.md.txt":
            yield saved_as_text(f"{WORKSPACE}/{name}")
        elif name.lower() == "agents.md":
            message = "this name has the wrong letter case, so Linux does not find it"
            yield Diagnostic(Code.NO_EFFECT, message, f"{WORKSPACE}/{name}", "Name it `AGENTS.md`.")


def _routes(find: _Finder) -> Iterator[RouteFolder]:
    pending = [find.places.app_dir]
    while pending:
        folder = pending.pop()
        below = [path for path in find.public_folders(folder) if path != find.places.tools_dir]
        if index := find.file(folder, "index.py"):
            route = _route(find, index)
            # A route's own folders hold its parts, whatever the files in them are called.
            kinds = (route.tools, route.toolsets, route.reducers, route.skill_folders)
            parts = [parent(paths[0]) for paths in kinds if paths]
            below = [path for path in below if path not in parts]
            yield route
        elif (tools := find.folder(folder, "tools")) in below and _lacks_a_route(find, tools):
            message = f"no route has these tools, because `{folder}` has no `index.py`"
            hint = f"Add the `index.py`, or move tools for every route to `{find.places.tools_dir}`."
            find.diagnostics.append(Diagnostic(Code.NO_EFFECT, message, find.modules(tools)[0], hint))
        pending += below


def _lacks_a_route(find: _Finder, folder: str | None) -> bool:
    return bool(find.modules(folder)) and not find.file(folder, "index.py")


def _route(find: _Finder, index: str) -> RouteFolder:
    folder = parent(index)
    id, params, problems = _route_id(index, find.places.app_dir)
    find.diagnostics += problems
    plan, route_memory = find.marker(folder, "plan.md"), find.marker(folder, "memory.md")
    skills, skill_folders = _skills(find, each) if (each := find.folder(folder, "skills")) else ((), ())
    children = _children(find, each) if (each := find.folder(folder, "subagents")) else ()
    toolsets = find.folder(folder, "toolsets")
    toolset_files = find.modules(toolsets) if toolsets and _lacks_a_route(find, toolsets) else ()
    return RouteFolder(
        id=id,
        params=params,
        file=index,
        state=find.file(folder, "state.py"),
        tools=_tools(find, find.folder(folder, "tools")),
        toolsets=toolset_files,
        reducers=find.modules(find.folder(folder, "reducers")),
        plan=plan,
        route_memory=route_memory,
        memory=(memory := find.file(folder, "memory.py")),
        schedule=(schedule := find.file(folder, "schedule.py")),
        skills=skills,
        skill_folders=skill_folders,
        children=children,
        features=_features(
            planning=plan,
            route_memory=route_memory,
            skills=_first(skills),
            subagents=children[0].file if children else None,
            memory=memory,
            toolsets=_first(toolset_files),
            schedule=schedule,
        ),
    )


def _children(find: _Finder, subagents: str) -> tuple[ir.Child, ...]:
    files = filter(None, [find.file(child, "index.py") for child in find.public_folders(subagents)])
    return tuple(
        ir.Child(_folder_name(file), _route_id(file, find.places.app_dir)[0], file) for file in files
    )


def _skills(find: _Finder, folder: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The `SKILL.md` of each skill, and the folders of those and of the ones that are left out."""
    files = _skill_files(find, folder)
    shipped = [file for file in files if not find.is_secret(file)]
    skills = tuple(file for file in shipped if NAME.fullmatch(_folder_name(file)))
    for file in shipped:
        if file not in skills:
            message = f"this skill is left out, because its folder is named {_folder_name(file)!r}"
            find.diagnostics.append(Diagnostic(Code.NO_EFFECT, message, file, NAME_HINT))
    return skills, tuple(map(parent, files))


def _skill_files(find: _Finder, skills: str) -> list[str]:
    found = {folder: find.file(folder, "skill.md") for folder in find.public_folders(skills)}
    files = list(filter(None, found.values()))
    # A folder named `skills` can also be a plain segment of other routes' ids.
    if files or not _holds_a_route(find, skills):
        hint = "Each skill is a folder in `skills/` that holds a `SKILL.md`."
        for folder, file in found.items():
            if file is None:
                message = "this folder is no skill, because it has no `SKILL.md`"
                find.diagnostics.append(Diagnostic(Code.NO_EFFECT, message, folder, hint))
        if stray := find.file(skills, "skill.md"):
            message = "this is no skill, because it has no folder of its own"
            find.diagnostics.append(Diagnostic(Code.NO_EFFECT, message, stray, hint))
    return files


def _holds_a_route(find: _Finder, top: str) -> bool:
    pending = [top]
    while pending and not find.file(pending[-1], "index.py"):
        pending += find.public_folders(pending.pop())
    return bool(pending)


def _folder_name(file: str) -> str:
    return parent(file).rpartition("/")[2]


def _features(**files: str | None) -> tuple[ir.Feature, ...]:
    return tuple([ir.Feature(name, file) for name, file in files.items() if file])


def _first(paths: tuple[str, ...]) -> str | None:
    return paths[0] if paths else None


def _route_id(index: str, app_dir: str) -> tuple[str, tuple[ir.Param, ...], list[Diagnostic]]:
    """A route's id and parameters, from the folders above its `index.py`."""
    visible: list[str] = []
    params: dict[str, ir.Param] = {}
    problems: list[Diagnostic] = []
    catch_all = None

    def refuse(message: str, hint: str) -> None:
        problems.append(Diagnostic(Code.ROUTE_PATH, message, index, hint))

    # macOS may store an accent as a second character; clients type it as one.
    for folder in unicodedata.normalize("NFC", index[len(app_dir) + 1 :]).split("/")[:-1]:
        parsed = segment(folder)
        if parsed and parsed.kind == "group":
            continue
        visible.append(folder)
        if catch_all and folder.lower() != "subagents":
            refuse(f"`{folder}` follows the catch-all `{catch_all}`", "Make the catch-all the last segment.")
        catch_all = folder if parsed and parsed.kind in ("rest", "optional_rest") else None
        if parsed is None:
            hint = "Write `name`, `(group)`, `[name]`, `[...rest]` or `[[...optional]]`, with no `#`."
            refuse(f"`{folder}` is not a valid route segment", hint)
        elif parsed.kind != "plain" and parsed.kind != "group":
            if parsed.name in params:
                refuse(f"the route has two parameters named `{parsed.name}`", "Rename one of the folders.")
            params[parsed.name] = ir.Param(parsed.name, parsed.kind)
    return "/" + "/".join(visible), tuple(params.values()), problems
