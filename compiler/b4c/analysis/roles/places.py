"""`Config(app_dir=, tools_dir=, include=)`: where the sources are."""

import posixpath
from collections.abc import Iterator, Mapping

from b4c.names import SOURCE_ROOT, WORKSPACE, Places, is_importable, is_within, parent, root_name
from b4run.contract.shapes import Fault

OPTIONS = ("app_dir", "tools_dir", "include")


def read_places(options: Mapping[str, object]) -> tuple[Places, list[Fault]]:
    """The usual places, if any of these is wrong. A value of the wrong type is another rule's to report."""
    folders = {name: _path(value) for name in OPTIONS[:2] if isinstance(value := options.get(name), str)}
    listed = options.get("include")
    paths = (
        [_path(each) for each in listed if isinstance(each, str)] if isinstance(listed, list | tuple) else []
    )
    include = tuple(sorted({path for path in paths if parent(path) != SOURCE_ROOT}))  # those are in already
    places = Places(**folders, include=include)
    faults = list(_faults(places))
    return Places() if faults else places, faults


def _path(text: str) -> str:
    return posixpath.normpath(text.strip().replace("\\", "/"))


def _faults(places: Places) -> Iterator[Fault]:
    given = [("app_dir", places.app_dir), ("tools_dir", places.tools_dir)]
    unusable = [
        ((option,), f"`{option}` cannot be {path!r}", hint)
        for option, path in (*given, *(("include", path) for path in places.include))
        if (hint := _why_not(option, path))
    ]
    if unusable:
        yield from unusable
        return
    if is_within(places.app_dir, places.tools_dir):
        yield ("tools_dir",), "`tools_dir` holds the routes", "Give the shared tools a folder of their own."
    names: dict[str, str] = {}
    for root in places.roots:
        option = next((name for name, path in given if path == root), "include")
        if (other := names.setdefault(root_name(root), root)) != root:
            message = f"`{root}` and `{other}` would both be imported as `{root_name(root)}`"
            yield (option,), message, "Rename one of them."
        elif outer := next((each for each in places.roots if is_within(parent(root), each)), None):
            yield (option,), f"`{root}` lies inside `{outer}`, which is bundled whole", "List only that one."


def _why_not(option: str, path: str) -> str | None:
    steps = [step for step in path.split("/") if step != ".."]
    if path.startswith("/") or not path.isprintable():
        return "Write a path from the app's root, so that the build is the same on every machine."
    if not steps or path in (".", SOURCE_ROOT):
        return "Name a folder inside it."
    if any(step.startswith(".") for step in steps) or is_within(path, WORKSPACE):
        return f"Hidden folders and `{WORKSPACE}` hold no sources."
    if option != "include":
        return "The routes and tools must lie inside the app." if path.startswith("..") else None
    if is_within(path, SOURCE_ROOT):
        dotted = ".".join(steps[1:]).removesuffix(".py")
        return f"All of `{SOURCE_ROOT}` is bundled. Remove this, and import it as `{dotted}`."
    if not is_importable(steps[-1].removesuffix(".py")):
        return "Name a package's folder, or a module's file, as an import statement would spell it."
    return None
