"""From an app's folder to its IR and diagnostics."""

import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from b4c import ir
from b4c.analysis.change_table import ChangeTable
from b4c.analysis.report import Report, Role, Unit
from b4c.analysis.runtime_imports import runtime_imports
from b4c.checks.bundle_names import check_bundle_names
from b4c.checks.capabilities import check_capabilities
from b4c.checks.fit import check_fit
from b4c.checks.graphs import check_graphs
from b4c.checks.imports import ImportGraph
from b4c.checks.offers import check_offers
from b4c.checks.places import check_misplaced_gates, check_places, unused_api
from b4c.checks.routes import check_exposed, check_ids, check_named_graphs
from b4c.checks.start.langgraph_server import without_server
from b4c.checks.start.loading import Loading
from b4c.checks.start.packages import unmet_imports
from b4c.checks.start.paths import check_paths
from b4c.checks.start.undefined import check_undefined
from b4c.checks.start.variables import check_variables, variables_read
from b4c.diagnostics import Diagnostic
from b4c.discovery.layout import AppLayout, find_layout
from b4c.discovery.mirror import Mirror, plan_mirror
from b4c.discovery.secrets import Secrets, named_env_files
from b4c.discovery.tree import Tree, unreadable, walk, without
from b4c.names import CONFIG_FILE, Places, folders_above
from b4c.pipeline.assembly import Assembly, extras
from b4c.pipeline.cache import Cache
from b4c.pipeline.workers import analyze_all
from b4c.project import read_project
from b4c.project.langgraph import read_langgraph_file
from b4run.contract.codes import Code
from b4run.contract.providers import PROVIDERS, provider_of_class

Progress = Callable[[Iterable[Report], int], Iterable[Report]]


class Compilation(NamedTuple):
    app: ir.App  # without the broken parts, if there are errors
    diagnostics: list[Diagnostic]  # not yet located


def compile_app(
    root: str, cache: Cache, progress: Progress = lambda reports, _: reports, *, with_tests: bool = False
) -> Compilation:
    """`with_tests` bundles the tests, the evals and their data too. They are not analysed."""
    return _Pipeline(root, cache, progress).run(with_tests)


class _Pipeline:
    def __init__(self, root: str, cache: Cache, progress: Progress) -> None:
        self.root, self.cache, self.progress = root, cache, progress
        self.diagnostics: list[Diagnostic] = []
        self.assembly = Assembly(root, cache, self.diagnostics)
        self.places = Places()
        self.secrets = Secrets(root, cache.holds_key)
        self.project = read_project(root, self.diagnostics)
        self.knows_dependencies = not any(each.is_error for each in self.diagnostics)
        is_newer = tuple(map(int, self.project.python.split("."))) > sys.version_info[:2]
        self.newer_python = self.project.python if is_newer else None

    def run(self, with_tests: bool) -> Compilation:
        tree, layout, mirror, digests = self._discover()
        modules = frozenset(digests)
        imports = self._analyze_what_is_bundled(layout, mirror, modules)

        config = self.assembly.value(ir.Config, "config", layout.config)
        langgraph = read_langgraph_file(self.root, self.places, modules)
        left_out = frozenset() if with_tests else mirror.tests - imports.reached
        data = mirror.paths.keys() - mirror.modules - left_out
        secrets = named_env_files(config, langgraph) & data
        # The tests' own data is in no bundle that ships.
        secrets |= self.secrets.among(data - secrets - mirror.tests, self.diagnostics)
        left_out |= secrets
        tree = without(tree, secrets)
        digests |= self._digests(tree, sorted(data - left_out))
        files = tuple(
            ir.SourceFile(
                path, mirror.paths[path], digests[path], bool(tree.files[path].st_mode & stat.S_IXUSR)
            )
            for path in sorted(digests)
            if path not in left_out
        )

        shared = self.assembly.values(ir.Tool, "tool", layout.shared_tools)
        toolsets = self.assembly.values(ir.Toolset, "toolset", layout.shared_toolsets)
        routes = tuple(
            filter(None, (self.assembly.route(tree, each, shared, toolsets) for each in layout.routes))
        )
        named = [id for route in routes for id in (route.entry.provider, *route.entry.fallback_providers)]
        named += config.providers if config else ()
        providers = set(filter(None, named))
        # Two providers may share a package. Its import stands for the usual one, unless a model names either.
        packages = set(imports.outside) - {PROVIDERS[id].module for id in providers}
        if "langchain-aws" in self.project.declared:
            packages.discard("langchain_aws")  # it also holds stores and retrievers, at any version
        providers |= {provider.id for name in packages if (provider := provider_of_class([name]))}
        app = ir.App(
            project=without_server(self.project, imports.outside, is_moved=langgraph is not None),
            routes=routes,
            files=files,
            packages=tuple(sorted(folders_above(map(mirror.paths.__getitem__, modules - left_out)))),
            config=config,
            langgraph=langgraph,
            features=(*layout.features, *self._api(layout.api, imports)),
            providers=tuple(sorted(providers)),
            extras=tuple(extras(routes, imports, config)),
            ignore_files=tuple(sorted(self.secrets.ignore_files)),
            runtime_imports=runtime_imports(
                imports.reports,
                imports.distinct,
                (*self.project.copied, *(langgraph.code if langgraph else ())),
            ),
        )
        loading = Loading(app, imports, (unit.file for unit in _parts(layout)))
        app = app._replace(env=variables_read(loading))
        if self.knows_dependencies:
            app = app._replace(unmet=unmet_imports(loading))
        self.diagnostics += (*check_undefined(loading), *check_variables(self.root, loading))
        self.diagnostics += check_paths(self.root, loading, self.secrets.is_secret)
        self.diagnostics += (*imports.diagnostics(), *check_bundle_names(app, modules))
        self.diagnostics += check_capabilities(app, layout)
        self.diagnostics += check_exposed(app.routes)
        self.diagnostics += check_fit(app, layout, imports.reports)
        self.diagnostics += check_offers(app, layout, self.cache.reports)
        self.diagnostics += (*check_graphs(imports.reports), *check_named_graphs(app, layout.routes))
        found = (feature.file for feature in layout.features)
        self.diagnostics += check_misplaced_gates(self.root, self.places, tree.files, found, imports.reached)
        if self.project.declared & {provider.package for provider in PROVIDERS.values()}:
            # The app has done what this warning asks.
            self.diagnostics[:] = [each for each in self.diagnostics if each.code is not Code.HIDDEN_PROVIDER]
        return Compilation(app, self.diagnostics)

    def _discover(self) -> tuple[Tree, AppLayout, Mirror, dict[str, bytes]]:
        """The config says where the sources are. It is likely to say what it said the last time."""
        earlier = list(self.diagnostics)
        first_digests: dict[str, bytes] = {}
        for _ in range(3):  # the last places, and at worst the usual ones and then the right ones
            self.diagnostics[:], self.places = earlier, self._configured_places()
            tree = walk(self.root, more=self.places.roots, data=self.places.data_files)
            layout = find_layout(tree, self.places, self.secrets.is_secret)
            mirror = plan_mirror(tree, layout, self.places)
            digests = self._digests(tree, filter(mirror.modules.__contains__, tree.files))
            # Files are read ahead while the config is analysed, and no digest may be newer than that text.
            digests |= {path: first_digests[path] for path in first_digests.keys() & digests.keys()}
            first_digests |= digests
            # The empty path stands for what every report depends on.
            settings = {"": repr((self.newer_python, self.places.top_modules)).encode()}
            self.cache.keep_valid_reports(settings | dict.fromkeys(folders_above(digests), b"") | digests)
            if CONFIG_FILE in digests and (unit := Unit("config", CONFIG_FILE)) not in self.cache.reports:
                self._analyze([unit], frozenset(digests), ChangeTable())
            if self._configured_places() == self.places:
                break
        self.diagnostics += (*tree.diagnostics, *layout.diagnostics, *check_ids(layout.routes))
        self.diagnostics += check_places(self.places, tree)
        return tree, layout, mirror, digests

    def _configured_places(self) -> Places:
        config = self.assembly.value(ir.Config, "config", CONFIG_FILE)
        return config.places if config else Places()

    def _api(self, file: str | None, imports: ImportGraph) -> list[ir.Feature]:
        report = self.cache.reports.get(Unit("api", file)) if file else None
        if file and report and not (report.value or report.diagnostics or file in imports.reached):
            self.diagnostics.append(unused_api(file))
        return self.assembly.values(ir.Feature, "api", filter(None, [file]))

    def _digests(self, tree: Tree, paths: Iterable[str]) -> dict[str, bytes]:
        digests, root, digest_of = {}, self.root, self.cache.file_digest
        for path in paths:
            try:
                digests[path] = digest_of(root, path, tree.files[path])
            except OSError as error:
                self.diagnostics.append(unreadable(path, error))
        return digests

    def _analyze_what_is_bundled(
        self, layout: AppLayout, mirror: Mirror, modules: frozenset[str]
    ) -> ImportGraph:
        imports = ImportGraph(
            self.root, mirror.modules, (route.file for route in layout.routes), self.project, self.places
        )
        units = [unit for unit in _parts(layout) if unit.file in modules]
        done = {unit.file for unit in units}
        more = modules - done - mirror.tests
        cached, added = self.cache.reports, list[Unit]()
        likely = ChangeTable.of(cached.values())
        while units or more:  # again for each file that looks like a test but is imported
            units += (Unit("module", file) for file in sorted(more))
            self._analyze([unit for unit in units if unit not in cached], modules, likely)
            imports.add({unit.file: cached[unit] for unit in units})
            added += units
            done |= more
            units, more = [], (modules & imports.reached) - done
        # Only now is it known what each module does to the others.
        reports = [cached[unit] for unit in added]
        table = ChangeTable.of(reports)
        outdated = [
            unit
            for unit, report in zip(added, reports, strict=True)
            if report.assumed != table.to_files(report.reads) and unit.heeds_changes
        ]
        if outdated:
            self._analyze(outdated, modules, table)
            imports.add({unit.file: cached[unit] for unit in outdated})
            reports = [cached[unit] for unit in added]
        self.diagnostics += (each for report in reports for each in report.diagnostics)
        return imports

    def _analyze(self, units: Sequence[Unit], modules: frozenset[str], table: ChangeTable) -> None:
        if units:
            reports = self.progress(
                analyze_all(self.root, modules, self.newer_python, self.places, table, units), len(units)
            )
            for unit, report in zip(units, reports, strict=True):
                self.cache.add_report(unit, report)


def _parts(layout: AppLayout) -> Iterator[Unit]:
    if layout.config:
        yield Unit("config", layout.config)
    roles: tuple[Role, ...] = (*ir.GATES, "lifespan")
    yield from (Unit(name, each.file) for name in roles for each in layout.features if each.name == name)
    if layout.api:
        yield Unit("api", layout.api)
    yield from (Unit("toolset", file) for file in layout.shared_toolsets)
    yield from (Unit("tool", file) for file in layout.shared_tools)
    for route in layout.routes:
        yield Unit("entry", route.file)
        if route.state:
            yield Unit("state", route.state)
        if route.memory:
            yield Unit("memory", route.memory)
        if route.schedule:
            yield Unit("schedule", route.schedule)
        for file in route.tools:
            yield Unit("tool", file)
        for file in route.toolsets:
            yield Unit("toolset", file)
        for file in route.reducers:
            yield Unit("reducer", file)
