"""The steps that commands share: compile the app, stop at errors, write a bundle."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from b4c import ir
from b4c.discovery.tree import find_root
from b4c.errors import EnvironmentFault
from b4c.pipeline.locate import locate_all
from b4c.pipeline.workers import started_early
from b4c_targets.target import load_target, target_names
from b4run.contract.codes import Code
from b4run.contract.hints import suggest

from . import reporting
from .terminal import count, progress, say_json

if TYPE_CHECKING:
    from b4c.output import OutputFolder


class Compiled:
    def __init__(
        self, cwd: str, targets: Sequence[str] | None = (), use_cache: bool = True, will_bundle: bool = False
    ) -> None:
        """With no `targets`, the app's own choice is checked. With None, no target is."""
        for name in targets or ():
            if name not in target_names():
                hint = suggest(name, target_names())
                raise EnvironmentFault(f"{Code.UNKNOWN_TARGET}: there is no target {name!r}. {hint}")
        self.root = find_root(cwd)
        with started_early():  # these are imported while the workers import libcst
            from b4c.checks.targets import check_targets, chosen_targets
            from b4c.pipeline.cache import Cache
            from b4c.pipeline.stages import compile_app

            self.cache = Cache(self.root, use_cache)
            if will_bundle:
                self._preload_emitters(targets or ["server"])
            self.app, found = compile_app(self.root, self.cache, progress)
        self.targets = chosen_targets(self.app, targets or ())
        if targets is not None:
            found += check_targets(self.app, targets)
        self.diagnostics = locate_all(self.root, found)
        self.summary = count(len(self.app.routes), "route")

    def _preload_emitters(self, targets: Sequence[str]) -> None:
        """Here it overlaps with the workers' start. After the analysis, nothing would run beside it."""
        from b4c.output import bundle  # noqa: F401
        from b4c_targets.render import preload_templates

        for name in targets:
            load_target(name)
        if not self.cache.renderings.to_keep():  # otherwise the build may not need Jinja at all
            preload_templates()

    @property
    def has_errors(self) -> bool:
        return any(each.is_error for each in self.diagnostics)

    def add_type_errors(self) -> None:
        from b4c.pipeline.typecheck import check_types

        if not self.has_errors:
            self.diagnostics = locate_all(
                self.root, [*self.diagnostics, *check_types(self.root, self.app, self.cache)]
            )

    def report(self, as_json: bool = False, strict: bool = False) -> None:
        """Show the diagnostics, and leave with status 1 if there is an error or, if `strict`, a warning."""
        fails = self.has_errors or (strict and bool(self.diagnostics))
        reporting.annotate(self.root, self.diagnostics)
        if not as_json:
            reporting.show(self.root, self.diagnostics, fails)
        elif fails:
            say_json({"diagnostics": reporting.as_json(self.diagnostics)})
        if fails:
            raise click.exceptions.Exit(1)

    def bundle(self, target: str, folder: str) -> "OutputFolder":
        return self._bundle(self.app, target, folder)

    def local_bundle(self, folder: str) -> "OutputFolder":
        """With the whole runtime: b4c's commands also open the data of features that the app has dropped."""
        return self._bundle(self.app._replace(runtime_imports=None), "server", folder)

    def _bundle(self, app: ir.App, target: str, folder: str) -> "OutputFolder":
        from b4c.output.bundle import BundleOutput

        with self.cache.renderings.in_use():
            files = load_target(target).emit(app)
        return BundleOutput(self.root, folder, files, self.cache.file_digest)

    def stubs(self) -> "OutputFolder":
        from b4c.output.stubs import StubOutput
        from b4c_targets.stubs import emit_stubs

        with self.cache.renderings.in_use():
            files = emit_stubs(self.app)
        return StubOutput(self.root, self.root, files, self.cache.file_digest)
