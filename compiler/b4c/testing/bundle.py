"""The private bundle: a server bundle that also holds the tests, with data and an environment of its own."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from b4c.checks.targets import check_targets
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
from .importer import BundleImporter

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
        # One for each process, so that test runs at the same time share nothing.
        self.scratch = Path(tempfile.mkdtemp(prefix="b4c-test-")).resolve()
        atexit.register(_remove, self.scratch, os.getpid())
        self.home = self.scratch / "home"
        self.folder = f"{self.scratch}/bundle"
        emitted = load_target("server").emit(self.ir)
        # The tests have imported the installed runtime already, and the bundle's is a copy of that.
        files = {path: content for path, content in emitted.items() if not path.startswith("b4run/")}
        BundleOutput(root, self.folder, files, cache).write()
        self.originals = {
            file.bundled: f"{root}/{file.path}" for file in self.ir.files if file.bundled.endswith(".py")
        }
        self.importer = BundleImporter(self.folder, self.originals)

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
        os.environ.update(bundle.clean_home(bundle.home))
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
