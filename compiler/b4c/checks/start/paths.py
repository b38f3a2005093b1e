"""Reports paths that lead to a file in the project, but to nothing in a bundle's working folder."""

import os
from collections.abc import Callable, Iterator
from functools import cached_property

from b4c.analysis.report import PathUse
from b4c.diagnostics import Diagnostic
from b4c.names import LANGGRAPH_FILE, SOURCE_ROOT, WORKSPACE, folders_above, is_within, parent
from b4run.contract.codes import Code

from .loading import Loading

_GENERATED = ("requirements.txt", "constraints.txt", "openapi.json", "Dockerfile", LANGGRAPH_FILE)


def check_paths(root: str, loading: Loading, is_secret: Callable[[str], bool]) -> Iterator[Diagnostic]:
    uses = loading.facts(PathUse)
    if not uses or "folder" in loading.altered:
        return
    bundle = _Bundle(loading)
    written = {each.path for each in uses if each.writes and each.place.file in loading.used}
    for use in uses:
        path, file = use.path, use.place.file
        if use.writes or path in written or path in bundle.held or file not in loading.used:
            continue
        if path in bundle.moved:
            # Never an error, since `b4c start` runs the bundle in the project's root.
            message = f"`{path}` is a path from the project's root, and a bundle has nothing there"
            yield use.place.diagnostic(Code.WORKING_FOLDER, message, bundle.hint(file, path))
        elif use.is_expected or is_within(path, WORKSPACE) or any(n[0] == "." for n in path.split("/")):
            continue
        elif (beside := f"{parent(file)}/{path}") in bundle.moved:
            message = f"`{path}` lies beside this file, but the path starts at the server's working folder"
            yield use.place.diagnostic(Code.WORKING_FOLDER, message, bundle.hint(file, beside))
        elif os.path.isfile(f"{root}/{path}") and not is_within(path, SOURCE_ROOT) and not is_secret(path):
            message = f"`{path}` lies outside `{SOURCE_ROOT}`, so it is not bundled"
            hint = f"Move it into `{SOURCE_ROOT}`, and open it by a path from `Path(__file__).parent`."
            yield use.place.diagnostic(Code.WORKING_FOLDER, message, hint)


class _Bundle:
    def __init__(self, loading: Loading) -> None:
        self._app = loading.app

    @cached_property
    def held(self) -> set[str]:
        paths = [each.bundled for each in self._app.files] + [path for path, _ in self._app.project.copied]
        return {*paths, *folders_above(paths), *_GENERATED}

    @cached_property
    def moved(self) -> dict[str, str]:
        """Where each of the app's files and folders lies in a bundle."""
        found: dict[str, str] = {}
        for each in self._app.files:
            path, bundled = each.path, each.bundled
            while (bundled or path == SOURCE_ROOT) and path not in found:
                found[path] = bundled
                path, bundled = parent(path), parent(bundled)
        return found

    def hint(self, file: str, path: str) -> str:
        steps = os.path.relpath(f"/{self.moved[path]}", f"/{parent(self.moved.get(file, file))}").split("/")
        up = steps.count("..")
        start = f"Path(__file__).parents[{up}]" if up else "Path(__file__).parent"
        if not is_within(file, SOURCE_ROOT):  # the way from here to `src` is another in a bundle
            return f"Open it in a module under `{SOURCE_ROOT}`, by a path from `Path(__file__).parent`."
        return f'Start from this file: `{start} / "{"/".join(steps[up:]) or "."}"`.'
