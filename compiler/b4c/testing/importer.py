"""Imports the private bundle's modules under the file names that their author knows."""

import ast
import os
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from b4c.discovery.mirror import is_test_file
from b4c.errors import EnvironmentFault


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


class BundleImporter:
    """It comes before `sys.path`, where pytest or an editable install may put `src` first."""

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
