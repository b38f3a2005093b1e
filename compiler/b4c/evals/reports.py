"""The reports that other programs read: JSON and JUnit XML."""

import dataclasses
import json
import re
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from b4run.support.jsonable import jsonable

from .results import CaseResult, EvalReport

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class EvalOutcome(NamedTuple):
    """What came of one eval file: a report, or the error that kept it from running or being recorded."""

    file: str
    report: EvalReport | None = None
    error: str | None = None
    notes: Sequence[str] = ()

    @property
    def passed(self) -> bool:
        return self.error is None and self.report is not None and self.report.passed


def faults(case: CaseResult) -> list[str]:
    """Why a case failed."""
    if case.error:
        return [case.error]
    return [
        f"{each.scorer}: {each.reason or each.label or f'scored {each.score:.6g}'}"
        for each in case.scores
        if not each.passed
    ]


def as_json(outcomes: Sequence[EvalOutcome], mode: str) -> bytes:
    report = {
        "passed": all(each.passed for each in outcomes),
        "mode": mode,
        "evals": [{"file": each.file, **dataclasses.asdict(each.report)} for each in outcomes if each.report],
        "errors": [{"file": each.file, "message": each.error} for each in outcomes if each.error],
    }
    return json.dumps(jsonable(report), indent=2, ensure_ascii=False, allow_nan=False).encode() + b"\n"


def as_junit(outcomes: Sequence[EvalOutcome]) -> bytes:
    root = ElementTree.Element("testsuites", name="b4c eval")
    for outcome in outcomes:
        _add_suite(root, outcome)
    counted = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for parent in (root, *root):
        for attribute, tag in counted.items():
            parent.set(attribute, str(len(parent.findall(f".//{tag}"))))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document + b"\n"


def _add_suite(root: ElementTree.Element, outcome: EvalOutcome) -> None:
    report = outcome.report
    name = report.name if report else outcome.file
    suite = _add(root, "testsuite", name=name, file=outcome.file)
    if outcome.error:
        _add_fault(_add(suite, "testcase", classname=name, name="(eval file)"), "error", [outcome.error])
    if not report:
        return
    for case in report.cases:
        element = _add(suite, "testcase", classname=name, name=case.name, time=f"{case.seconds:.3f}")
        if not case.passed:
            _add_fault(element, "error" if case.error else "failure", faults(case))
        scores = "".join(f"{each.scorer} = {each.score:.2f}\n" for each in case.scores)
        _add(element, "system-out", f"{scores}\n{case.output}")
    if not report.passed and all(case.passed for case in report.cases):  # the suite must not look green
        _add_fault(_add(suite, "testcase", classname=name, name="(gate)"), "failure", [report.reason or ""])


def _add_fault(case: ElementTree.Element, tag: str, reasons: list[str]) -> None:
    _add(case, tag, "\n".join(reasons), message=reasons[0].partition("\n")[0])


def _add(parent: ElementTree.Element, tag: str, text: str = "", **attributes: str) -> ElementTree.Element:
    element = ElementTree.SubElement(parent, tag, {key: _legal(value) for key, value in attributes.items()})
    element.text = _legal(text)
    return element


def _legal(text: str) -> str:
    """XML 1.0 has no way to write these characters, so they are spelt out."""
    return _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], text)
