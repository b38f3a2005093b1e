"""Reports undefined names, as errors where start-up certainly meets them."""

from collections.abc import Iterator

from b4c.analysis.report import UndefinedName
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code

from .loading import Loading


def check_undefined(loading: Loading) -> Iterator[Diagnostic]:
    for each in () if "builtins" in loading.altered else loading.facts(UndefinedName):
        file = each.place.file
        # Analysis reports an undefined name itself if a schema or an entry needs it.
        errors = (found for found in loading.imports.by_file[file].diagnostics if found.is_error)
        if any(f"`{each.name}`" in found.message for found in errors):
            continue
        if loading.imports.may_be_given(file, each.name):
            continue
        code = Code.UNDEFINED_AT_START if each.at_start and file in loading.at_start else Code.UNDEFINED_NAME
        yield each.place.diagnostic(code, f"`{each.name}` is not defined", each.hint)
