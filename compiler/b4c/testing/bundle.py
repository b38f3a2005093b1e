"""The private bundle: a server bundle that also holds the tests, with data and an environment of its own."""

import ast
import atexit
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from b4c.checks.installed import check_installed
from b4c.checks.targets import check_targets
from b4c.discovery.mirror import is_test_file
from b4c.discovery.tree import find_root
from b4c.errors import EnvironmentFault
from b4c.names import WORKSPACE
from b4c.output.bundle import BundleOutput
from b4c.pipeline.cache import Cache
from b4c.pipeline.locate import locate_all
from b4c.pipeline.stages import compile_app
from b4c.project.env_file import TRACING, read_env_file
from b4c_targets.target import load_target

from .errors import AppError

_mounted: "Bundle | None" = None


class Bundle:
    def __init__(self, root: str) -> None:
        self.root = root
        cache = Cache(root)
        self.ir, found = compile_app(root, cache, with_tests=True)
        self.diagnostics = locate_all(root, [*found, *check_targets(self.ir, ["server"])])
        cache.save()
        if errors := [each for each in self.diagnostics if each.is_error]:
            lines = (
                f"{each.file}:{each.line}:{each.column}: error[{each.code}]: {each.message}"
                f"\n  hint: {each.hint}"
                for each in errors
            )
            raise AppError("\n".join(("The app does not compile.", *lines)), self.diagnostics)
        self.install_variables = check_installed(self.ir)
        # One for each process, so that test runs at the same time share nothing.
        self.scratch = Path(tempfile.mkdtemp(prefix="b4c-test-")).resolve()
        atexit.register(_remove, self.scratch, os.getpid())
        self.home = self.scratch / "home"
        self.folder = f"{self.scratch}/bundle"
        emitted = load_target("server").emit(self.ir)
        # The tests have imported the installed runtime already, and the bundle's is a copy of that.
        files = {path: content for path, content in emitted.items() if not path.startswith("b4run/")}
        BundleOutput(root, self.folder, files, cache.file_digest).write()
        self.originals = {
            file.bundled: f"{root}/{file.path}" for file in self.ir.files if file.bundled.endswith(".py")
        }
        self.importer = _BundleImporter(self.folder, self.originals)

    def clean_home(self, home: Path) -> Mapping[str, str]:
        """Gives `home` no data and a new copy of the workspace. Returns the variables that lead there."""
        if home.exists():
            shutil.rmtree(home)
        home.mkdir()
        if os.path.isdir(bundled := f"{self.folder}/{WORKSPACE}"):
            shutil.copytree(bundled, home / WORKSPACE)
        elif self.ir.has_workspace:
            (home / WORKSPACE).mkdir()
        return {
            "B4_STORE": "sqlite",
            "B4_DATA_DIR": f"{home}/data",
            "B4_WORKSPACE_DIR": f"{home}/{WORKSPACE}",
        }


def mount_app(
    root: str | os.PathLike[str] = ".", *, live: bool = False, env_file: str | None = None
) -> Bundle:
    """Builds the app, once, and makes its modules importable. None of them runs yet."""
    global _mounted
    root = find_root(os.fspath(root))
    if _mounted is None:
        from .models import prepare

        bundle = Bundle(root)
        from_file = read_env_file(root, bundle.ir, env_file)
        bundle.importer.install()
        os.environ.update({name: value for name, value in from_file.items() if live or name not in TRACING})
        os.environ.pop("B4_DATABASE_URL", None)
        os.environ.update(bundle.clean_home(bundle.home), **bundle.install_variables)
        atexit.register(prepare("live" if live else "replay"))  # it lasts only while its undo is held
        _mounted = bundle
    if _mounted.root != root:
        raise EnvironmentFault(
            f"this process holds the app in {_mounted.root}, so it cannot load the one in {root}. "
            "Test each app in a process of its own."
        )
    return _mounted


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # not in a fork
        shutil.rmtree(folder, ignore_errors=True)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, original: str) -> None:
        super().__init__(name, path)
        self._original = original

    def get_code(self, fullname: str) -> CodeType:
        source = self.get_data(self.path)
        tree = ast.parse(source, self._original)
        rewriter = sys.modules.get("_pytest.assertion.rewrite")
        if rewriter and is_test_file(os.path.basename(self._original)):
            # So that a failed `assert` shows its values.
            rewriter.rewrite_asserts(tree, source, self._original)
        return compile(tree, self._original, "exec", dont_inherit=True)


class _BundleImporter:
    """Imports the bundle's modules under the file names that their author knows.

    It comes before `sys.path`, where pytest or an editable install may put `src` first.
    """

    def __init__(self, bundle: str, originals: Mapping[str, str]) -> None:
        """`originals` has each source's path, by its path in the bundle."""
        self._bundle = bundle
        self._originals = {f"{bundle}/{path}": original for path, original in originals.items()}
        self._tops = {path.partition("/")[0].removesuffix(".py") for path in originals} - {"workspace"}
        self._tops -= {"conftest", "tests"}  # pytest imports the app's own by these names

    def install(self) -> None:
        for name in sorted(self._tops & sys.modules.keys()):
            raise EnvironmentFault(
                f"`{name}` was imported before the app was built, so the tests and the app would each have "
                "a copy of it. Call `b4c.testing.load_app` first."
            )
        sys.meta_path.insert(0, self)
        sys.path.append(self._bundle)  # for the generated modules and copied dependencies

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if path is None and name not in self._tops:
            return None
        if path is not None and not any(str(each).startswith(self._bundle + os.sep) for each in path):
            return None
        spec = PathFinder.find_spec(name, [self._bundle] if path is None else path)
        if spec and spec.origin in self._originals:
            spec.loader = self.loader(name, spec.origin)
        return spec

    def loader(self, name: str, path: str) -> SourceFileLoader:
        return _Loader(name, path, self._originals[path])
