"""Compares what the bundles require with what is installed beside b4c."""

from collections.abc import Iterable, Iterator
from importlib import metadata

from packaging.requirements import Requirement

from b4c import ir
from b4c_targets.requirements import requirement_lines
from b4c_targets.target import load_target
from b4run.contract.hints import install_command

from . import Check, Finding, gather


def check_packages(app: ir.App, targets: Iterable[str]) -> Check:
    runtime = {name: versions for each in targets for name, versions in load_target(each).runtime.items()}
    lines = requirement_lines(app, runtime)
    wanted = [each for each in map(Requirement, lines) if not each.marker or each.marker.evaluate()]
    findings = (finding for each in wanted for finding in _compare(each))
    return gather("packages", findings, f"All {len(wanted)} are installed.")


def _compare(wanted: Requirement) -> Iterator[Finding]:
    # A URL may hold a token, so it is never shown.
    command = install_command(f"{wanted.name}{wanted.specifier}")
    advice = "Install it from the URL that the app gives." if wanted.url else f"Run: {command}"
    try:
        installed = metadata.distribution(wanted.name)
    except metadata.PackageNotFoundError:
        yield "failed", f"{wanted.name} is not installed. {advice}"
        return
    if not wanted.specifier.contains(installed.version, prereleases=True):
        yield "warning", f"{wanted.name} is {installed.version}, which a bundle would not use. {advice}"
    for each in map(Requirement, (installed.requires or ()) if wanted.extras else ()):
        marker = each.marker
        if not marker or marker.evaluate({"extra": ""}):
            continue
        if any(marker.evaluate({"extra": extra}) for extra in wanted.extras):
            each.extras = set()  # one level deep, since extras can name each other
            yield from _compare(each)
