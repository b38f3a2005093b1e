"""How pytest imports an app's test files, and turns scenarios into tests."""

import contextlib
import posixpath
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from b4c.errors import EnvironmentFault

from .bundle import mount_app
from .errors import AppError
from .plugin import holds_scenarios

if TYPE_CHECKING:
    from b4c.ir import Route

    from .app import LoadedApp
    from .scenarios import Scenario


class AppTestFile(pytest.Module):
    """A test under `src/` is imported from the bundle, where its imports work and its name is unique."""

    def __init__(self, *, root: Path, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.root = root
        self.source = self.path.relative_to(root).as_posix()

    def _getobj(self) -> Any:
        with self._reporting():
            if self._is_bundled():
                module = self._app().module(self.source)
                self.config.pluginmanager.consider_module(module)
                return module
            # Of a second app in one run, only the tests that need it loaded fail.
            with contextlib.suppress(EnvironmentFault):
                mount_app(self.root, env_file=self.config.getoption("b4_env_file"))
        return super()._getobj()  # type: ignore[no-untyped-call]

    def _is_bundled(self) -> bool:
        is_beside_a_route = holds_scenarios(self.path) and self.path.with_name("index.py").is_file()
        return is_beside_a_route or (
            self.source.startswith("src/") and not self.source.startswith("src/tests/")
        )

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        ordinary = list(super().collect())
        if holds_scenarios(self.path) and (hasattr(self.obj, "scenarios") or not ordinary):
            yield from self._scenarios()
        yield from ordinary

    def _scenarios(self) -> Iterator[pytest.Item]:
        from .scenarios import Scenario

        app, folder = self._app(), posixpath.dirname(self.source)
        route = next((each for each in app.ir.routes if posixpath.dirname(each.file) == folder), None)
        if route is None:
            raise self.CollectError(f"{self.source} must be beside the index.py of the route that it tests.")
        scenarios = getattr(self.obj, "scenarios", None)
        if not (isinstance(scenarios, list | tuple) and all(isinstance(s, Scenario) for s in scenarios)):
            raise self.CollectError(f"{self.source} must export `scenarios`, a list of b4c.testing.Scenario.")
        for name, count in Counter(each.name for each in scenarios).items():
            if count > 1:
                raise self.CollectError(f"{self.source} has {count} scenarios named {name!r}.")
        for scenario in scenarios:
            yield _as_test(self, app, route, scenario)

    def _app(self) -> "LoadedApp":
        from .app import load_app

        with self._reporting():
            app = load_app(self.root, env_file=self.config.getoption("b4_env_file"))
        self.config.add_cleanup(app.close)
        return app

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (AppError, EnvironmentFault) as error:
            raise self.CollectError(str(error)) from None


class ScenarioTest(pytest.Function):
    """A function, so that marks and autouse fixtures apply to a scenario as to any test."""

    app: "LoadedApp"

    def setup(self) -> None:
        self.app.call(self.app.reset())  # before the fixtures, which may seed it
        super().setup()

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException]) -> Any:  # type: ignore[override]
        from .scenarios import ScenarioFailure

        if isinstance(excinfo.value, ScenarioFailure):
            return f"{excinfo.value}\n\nin {self.nodeid.partition('::')[0]}"
        own = excinfo.traceback.filter(lambda frame: Path(frame.path).is_relative_to(f"{self.app.root}/src"))
        if own and not self.config.getoption("fulltrace"):
            excinfo.traceback = own  # the rest is the event loop's and the runtime's
        return super().repr_failure(excinfo)


def _as_test(parent: AppTestFile, app: "LoadedApp", route: "Route", scenario: "Scenario") -> pytest.Item:
    from .scenario_run import run_scenario

    def run() -> None:
        __tracebackhide__ = True
        run_scenario(app, route, scenario, parent.path.parent)

    test: ScenarioTest = ScenarioTest.from_parent(parent, name=scenario.name, callobj=run)
    test.app = app
    return test
