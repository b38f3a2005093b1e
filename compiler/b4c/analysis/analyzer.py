"""The entry to analysis: a unit goes in, and a report comes out."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4c.names import Places
from b4run.contract.codes import Code

from .bodies import read_bodies
from .change_table import ChangeTable
from .docstrings import encodable
from .evaluator import Evaluator
from .modules import Library, Modules
from .report import Report, Role, Unit
from .roles import RoleResult
from .roles.config import analyze_config
from .roles.entry import analyze_entry
from .roles.hosting import analyze_api, analyze_lifespan, analyze_middleware, analyze_thread_access
from .roles.memory import analyze_memory
from .roles.schedule import analyze_schedule
from .roles.state import analyze_reducer, analyze_state
from .roles.tool import analyze_tool, analyze_toolset
from .syntax import nodes
from .syntax.checking import Checked
from .syntax.source import without_validation
from .values import TooComplex

_USUAL = Places()
_ROLES: dict[Role, Callable[[Evaluator, nodes.Module], RoleResult]] = {
    "module": lambda evaluator, module: RoleResult(None),
    "entry": analyze_entry,
    "tool": analyze_tool,
    "toolset": analyze_toolset,
    "state": analyze_state,
    "memory": analyze_memory,
    "schedule": analyze_schedule,
    "reducer": analyze_reducer,
    "config": analyze_config,
    "middleware": analyze_middleware,
    "thread_access": analyze_thread_access,
    "lifespan": analyze_lifespan,
    "api": analyze_api,
}


class Analyzer:
    """Parsed modules are shared between units. Values are not, so a report never depends on earlier units."""

    def __init__(
        self,
        root: str,
        files: frozenset[str],
        newer_python: str | None = None,
        places: Places = _USUAL,
        table: ChangeTable | None = None,
    ) -> None:
        self._table = table or ChangeTable()
        self._top_modules = places.top_modules
        self._library = Library(root, files, newer_python)

    def analyze_batch(self, units: Sequence[Unit], checked: Mapping[str, Checked] = {}) -> list[Report]:
        """Each stage runs over all of them before the next, which suits the processor's caches."""
        with without_validation():
            with warnings.catch_warnings(action="ignore"), suppress(Exception):  # `analyze` reports it
                self._library.read_ahead([unit.file for unit in units], checked)
            return list(map(self.analyze, units))

    def analyze(self, unit: Unit) -> Report:
        # The config says what is included, so it must not depend on any of that.
        modules = Modules(self._library, unit.file, {} if unit.role == "config" else self._top_modules)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python's remarks on the app's code, such as a bad escape
            try:
                return _analyze(unit, modules, self._table)
            except (TooComplex, RecursionError):
                code = Code.LIMIT
                message = "the file's types or constants are too large or too deeply nested to analyse"
                hint = "Use fewer layers of aliases and constants."
            except Exception as error:  # one odd file must not cost the app all its other diagnostics
                code = Code.INTERNAL
                message = f"b4c failed while analysing this file: {error!r}"
                hint = "This is a fault in b4c. Please report it, with the file."
        failure = _printable(Diagnostic(code, message, unit.file, hint))
        return Report(None, (failure,), (), tuple(sorted(modules.reads)))


def _analyze(unit: Unit, modules: Modules, table: ChangeTable) -> Report:
    source = modules.source(unit.file)
    if source.module is None:
        return Report(None, (source.error,) if source.error else (), (), (unit.file,))
    # These must not depend on the table, which is made of them.
    changes = Evaluator(modules).changes
    made = tuple(sorted(set(changes.made_by(source.module))))
    if unit.role == "config":  # it is read before it is known which modules the app has
        table = ChangeTable(change for each in modules.imported() for change in changes.made_by(each))
    value, found = _ROLES[unit.role](Evaluator(modules, table), source.module)
    read = list(read_bodies(unit, modules))
    if isinstance(value, ir.Entry) and value.kind == "graph":
        value = value._replace(graph=next((each for each in read if isinstance(each, ir.Graph)), None))
    diagnostics = tuple(_printable(each) for each in (*found, *read) if isinstance(each, Diagnostic))
    return Report(
        value,
        diagnostics,
        source.imports,
        tuple(sorted(modules.reads)),
        source.names,
        source.imports_dynamically,
        tuple(each for each in read if not isinstance(each, Diagnostic | ir.Graph)),
        changes=made,
        assumed=table.to_files(modules.reads) if unit.heeds_changes else (),
    )


def _printable(diagnostic: Diagnostic) -> Diagnostic:
    return diagnostic._replace(message=encodable(diagnostic.message), hint=encodable(diagnostic.hint))
