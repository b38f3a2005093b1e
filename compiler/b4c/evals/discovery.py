"""Finds an app's eval files, and loads one."""

from pathlib import Path, PurePosixPath
from typing import NamedTuple

from b4c import ir
from b4c.errors import EnvironmentFault
from b4c.names import WORKSPACE
from b4c.testing.app import LoadedApp
from b4c.testing.errors import AppError
from b4c.testing.loading import as_app_error

from .datasets import DatasetError, resolve_dataset
from .definition import Case, Eval


class EvalFile(NamedTuple):
    path: str  # from the app's root
    definition: Eval
    route: str  # its key


def find_evals(app: ir.App) -> list[str]:
    found = []
    homes = {PurePosixPath(route.file).parent for route in app.routes}
    for path in (PurePosixPath(file.path) for file in app.files if file.path.endswith("_eval.py")):
        folder = _evals_folder(path)
        # A route may be called `evals` too, and have a tool such as run_eval.py.
        if not folder or any(home.is_relative_to(folder) and path.is_relative_to(home) for home in homes):
            continue
        in_skill = any(above.name == "skills" and above.parent in homes for above in folder.parents)
        if not (in_skill or path.parts[0] == WORKSPACE or path.name.startswith(("_", "."))):
            found.append(str(path))
    return sorted(found)


def load_eval(app: LoadedApp, path: str) -> EvalFile:
    definition = getattr(app.module(path), "eval", None)
    if not isinstance(definition, Eval):
        raise AppError("the file must export `eval = Eval(...)`")
    if definition.route is not None:
        try:
            return EvalFile(path, definition, app.route_key(definition.route))
        except EnvironmentFault as error:
            raise AppError(str(error)) from None
    folder = _evals_folder(PurePosixPath(path))
    for route in app.ir.routes:
        if folder and PurePosixPath(route.file).parent == folder.parent:
            return EvalFile(path, definition, route.key)
    raise AppError("its evals/ folder is not beside a route's index.py, so the Eval needs `route=`")


def load_cases(app: LoadedApp, file: EvalFile) -> list[Case]:
    with as_app_error("the dataset"):
        try:
            return resolve_dataset(file.definition.dataset, Path(app.root, file.path).parent)
        except DatasetError as error:
            fault = str(error).replace(f"{app.root}/", "")
    raise AppError(fault)


def _evals_folder(path: PurePosixPath) -> PurePosixPath | None:
    return next((folder for folder in path.parents if folder.name == "evals"), None)
