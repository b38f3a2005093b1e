"""Finds mistakes in function bodies. What cannot be known is passed over: a false alarm is a fault.

A reader gives diagnostics, and facts for the checks that need more than one file.
"""

from collections.abc import Callable, Iterable, Iterator

from b4c.analysis.modules import Modules
from b4c.analysis.report import Fact, Unit
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code

from .awaits import read_unawaited_calls
from .blocking import read_blocking_calls
from .body import Bodies, Body
from .fit import read_context_uses
from .imports import read_imports
from .keys import read_keys
from .paths import read_paths
from .prompts import read_prompt
from .undefined import read_undefined
from .variables import read_variables

Reader = Callable[[Body, Unit], Iterable[Diagnostic | Fact]]


def _read_graphs(body: Body, unit: Unit) -> Iterator[Fact]:
    if ".compile" in body.text or (unit.role == "entry" and "graph" in body.text):
        from .graphs import read_graphs  # it is large, and many apps have only agents

        yield from read_graphs(body, unit)


# Each reader looks for a telling word in the text first, so that most files are not parsed again.
_READERS: tuple[Reader, ...] = (
    # Will it start?
    read_imports,
    read_undefined,
    read_paths,
    read_variables,
    read_keys,
    # Does it fit its route?
    read_context_uses,
    # Async
    read_blocking_calls,
    read_unawaited_calls,
    # What the model is told
    read_prompt,
    # Graphs
    _read_graphs,
)


def read_bodies(unit: Unit, modules: Modules) -> Iterator[Diagnostic | Fact]:
    body = Bodies(modules).open(unit.file)
    for reader in _READERS if body.text else ():
        try:
            yield from list(reader(body, unit))
        except RecursionError:
            continue
        except Exception as error:  # an app that is sound must still build
            message = f"b4c failed while reading this file's code, so some checks were left out: {error!r}"
            hint = "This is a fault in b4c. Please report it, with the file."
            yield Diagnostic(Code.UNCHECKED, message, unit.file, hint)
