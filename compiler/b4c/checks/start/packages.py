"""Reports imports that no package of a bundle provides."""

from collections.abc import Iterator, Mapping
from functools import cache

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4c_targets.requirements import GRAPH_RUNTIME, needed_by
from b4run.contract.codes import Code

from .closure import Closure, owners_of
from .loading import Loading
from .stdlib import is_standard

_ALWAYS = frozenset({"b4run", "b4_manifest", "b4_config", "langchain_core", "pydantic"})


def unmet_imports(loading: Loading) -> ir.UnmetImports:
    """Those that what every target installs does not satisfy. A target may bring more."""
    app, graph = loading.app, loading.imports
    tops = {
        top
        for top in graph.outside - _ALWAYS - app.project.provided
        if not is_standard(top, app.project.python)
    }
    if not tops:
        return ir.UnmetImports()
    lacks = cache(_closure(app, GRAPH_RUNTIME, tuple(tops)).lacks)
    is_movable = "imports" in loading.altered  # the app's own code may be found in unusual places
    first: dict[str, ir.PackageImport] = {}
    for file, report in sorted(graph.by_file.items()):
        for each in report.imports:
            if each.level or each.module.partition(".")[0] not in tops:
                continue
            dotted = f"{each.module}.{each.name}" if each.name else each.module
            if not (lacks(dotted) and loading.is_needed(file, each) and file in loading.needed):
                continue
            module, owners = owners_of(dotted)
            if graph.is_explained(file, each) or (is_movable and not owners):
                continue
            at_start = each.column == 1 and file in loading.at_start and not is_movable
            if module not in first or at_start > first[module].at_start:  # once is enough
                first[module] = ir.PackageImport(module, file, each.line, each.column, at_start)
    return ir.UnmetImports(tuple(first.values()), tuple(sorted(tops)) if first else ())


def check_packages(app: ir.App, runtimes: Mapping[str, Mapping[str, str]]) -> Iterator[Diagnostic]:
    """`runtimes` holds what each chosen target installs."""
    imports, imported = app.unmet
    closures = {name: _closure(app, runtime, imported) for name, runtime in runtimes.items() if imports}
    for each in imports:
        lacking = [name for name, closure in closures.items() if closure.lacks(each.module)]
        if not lacking:
            continue
        is_certain = each.at_start and any(closures[name].is_certain(each.module) for name in lacking)
        bundle = "a bundle" if len(lacking) == len(closures) else f"the `{lacking[0]}` bundle"
        message = f"no dependency provides `{each.module}`, so {bundle} would not install it"
        owners = owners_of(each.module)[1]
        package = f'"{owners[0]}"' if owners else "its package"
        hint = f"Add {package} to `dependencies` under `[project]` in `pyproject.toml`."
        if meant := closures[lacking[0]].meant_by(each.module):
            hint = f"Did you mean `{meant}`?"
        code = Code.PACKAGE_AT_START if is_certain else Code.UNDECLARED
        yield Diagnostic(code, message, each.file, hint, (), each.line, each.column)


def _closure(app: ir.App, runtime: Mapping[str, str], imported: tuple[str, ...]) -> Closure:
    lines = [name + versions for name, versions in needed_by(app, runtime).items()]
    return Closure(app.project, lines, imported)
