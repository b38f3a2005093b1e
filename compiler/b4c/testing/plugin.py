"""The pytest plugin. Every pytest run on the machine loads it, so outside an app it does nothing."""

import re
from collections.abc import Generator, Sequence
from pathlib import Path

import pytest

from b4c.replay_names import SAVED_TESTS

from .roots import app_root

_SCENARIO_FILES = ("run_test.py", SAVED_TESTS)


def holds_scenarios(file: Path) -> bool:
    return any(map(file.match, _SCENARIO_FILES))


class _Selection:
    """Paths with `[name]` folders, which pytest refuses: it collects a folder above, and this narrows it."""

    def __init__(self, wanted: Sequence[tuple[Path, str]]) -> None:
        """Each path comes with what followed its `::`."""
        self._wanted = wanted
        plain = (next(each for each in (path, *path.parents) if "[" not in str(each)) for path, _ in wanted)
        self.arguments = list(dict.fromkeys(map(str, plain)))

    @classmethod
    def of(cls, arguments: Sequence[str], folder: Path) -> "_Selection | None":
        """None if pytest can take the arguments as they are, or must refuse one as missing."""
        parts = [str(each).partition("::") for each in arguments]
        if not any("[" in str(folder / path) for path, _, _ in parts):
            return None
        wanted = [((folder / path).resolve(), test) for path, _, test in parts]
        if all(path.exists() for path, _ in wanted) and any(app_root(path) for path, _ in wanted):
            return cls(wanted)
        return None

    def reaches(self, path: Path) -> bool:
        return any(path.is_relative_to(each) or each.is_relative_to(path) for each, _ in self._wanted)

    def wants(self, path: Path, test: str) -> bool:
        return any(
            path.is_relative_to(each) and (name in ("", test) or test.startswith((f"{name}::", f"{name}[")))
            for each, name in self._wanted
        )


_SELECTION = pytest.StashKey[_Selection]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("b4c").addoption("--b4-env-file", metavar="FILE", help="Load this instead of .env.")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Before any `conftest.py`, so that what it imports of the app is the app's one copy."""
    known, folder = early_config.known_args_namespace, early_config.invocation_params.dir
    paths = [(folder / each.partition("::")[0]).resolve() for each in known.file_or_dir] or [folder]
    if (root := next(filter(None, map(app_root, paths)), None)) is None or known.help or known.version:
        return
    from b4c.errors import EnvironmentFault

    from .bundle import mount_app
    from .errors import AppError

    try:
        mount_app(root, env_file=known.b4_env_file)
    except (AppError, EnvironmentFault) as error:
        raise pytest.UsageError(str(error)) from None


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    config = session.config
    if selection := _Selection.of(config.args, config.invocation_params.dir):
        config.stash[_SELECTION] = selection
        config.args = selection.arguments


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    if (selection := config.stash.get(_SELECTION, None)) and not selection.reaches(collection_path):
        return True
    if not collection_path.is_dir() or (root := app_root(collection_path.parent)) is None:
        return None
    if collection_path == root / "workspace" or (collection_path / "b4run/spec.py").is_file():
        return True  # what an agent wrote is no test, and a bundle holds only copies
    # pytest passes over folders with names such as `build`, which a route may have.
    if collection_path.is_relative_to(root / "src") and collection_path.name in config.getini(
        "norecursedirs"
    ):
        ignored = {Path(each).absolute() for each in config.getoption("ignore") or ()}
        if collection_path not in ignored and any(map(holds_scenarios, collection_path.glob("**/*_test.py"))):
            return False
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collect_directory(path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """As a package, its `__init__.py` would be imported a second time, from outside the bundle."""
    if (root := app_root(path)) and path.is_relative_to(root / "src"):
        return pytest.Dir.from_parent(parent, path=path)
    return None


@pytest.hookimpl(wrapper=True)
def pytest_collect_file(
    file_path: Path, parent: pytest.Collector
) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
    found = yield
    others = [each for each in found if type(each) is not pytest.Module]
    if len(others) == len(found) and not holds_scenarios(file_path):
        return found
    if (root := app_root(file_path.parent)) is None:
        return found
    from .collectors import AppTestFile

    parent.config.pluginmanager.import_plugin("b4c.testing.fixtures")
    return [AppTestFile.from_parent(parent, path=file_path, root=root), *others]


@pytest.hookimpl(tryfirst=True)
def pytest_collectreport(report: pytest.CollectReport) -> None:
    _stop_if_packages_are_missing(report)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.when == "setup":  # where the fixtures load the app
        _stop_if_packages_are_missing(report)


def _stop_if_packages_are_missing(report: pytest.CollectReport | pytest.TestReport) -> None:
    """Otherwise every test would fail with the same long report."""
    if report.failed and (cause := re.search(r"No module named '[\w.]+'", report.longreprtext)):
        from b4run.contract.hints import advise_install, lacks_packages

        if lacks_packages():
            raise pytest.UsageError(f"{cause[0]}. {advise_install()}")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if selection := config.stash.get(_SELECTION, None):
        items[:] = [item for item in items if selection.wants(item.path, item.nodeid.partition("::")[2])]
