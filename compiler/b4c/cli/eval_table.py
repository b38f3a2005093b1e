"""An eval's outcome, for a person."""

import click

from b4c.evals.reports import EvalOutcome, faults
from b4c.evals.results import EvalReport

from .terminal import columns, count, printable, say

_WIDEST = 60


def show(outcome: EvalOutcome) -> None:
    if outcome.report:
        say(f"{click.style(printable(outcome.report.name), bold=True)}  {printable(outcome.file)}")
        _show_table(outcome.report)
        _show_verdict(outcome.report)
    for note in outcome.notes:
        say(printable(note))
    if outcome.error:
        say(f"{click.style('ERROR', fg='red', bold=True)} {printable(outcome.file)}")
        _show_indented(outcome.error)
    say()


def _show_table(report: EvalReport) -> None:
    rows = [["case", "mean", *(each.scorer for each in report.by_scorer)]]
    rows += [
        [case.name, f"{case.mean:.2f}", *("error" if s.errored else f"{s.score:.2f}" for s in case.scores)]
        for case in report.cases
    ]
    rows.append(["all cases", f"{report.mean:.2f}", *(f"{each.mean:.2f}" for each in report.by_scorer)])
    rows = [[_cell(text) for text in row] for row in rows]
    widths = [max(map(columns, column)) for column in zip(*rows, strict=True)]
    for row, case in zip(rows, [None, *report.cases, None], strict=True):
        cells = (text + " " * (width - columns(text)) for text, width in zip(row, widths, strict=True))
        say(f"{_mark(case.passed) if case else '    '}  {'  '.join(cells).rstrip()}")
        for fault in faults(case) if case else ():
            _show_indented(fault)


def _show_verdict(report: EvalReport) -> None:
    passing = f"{sum(case.passed for case in report.cases)} of {count(len(report.cases), 'case')} passed"
    if report.gated:
        say(f"{_mark(report.passed)}  {passing}" + (f"; {printable(report.reason)}" if report.reason else ""))
    else:
        say(f"INFO  {passing}; there is no gate")


def _show_indented(text: str) -> None:
    for line in text.splitlines():
        say(f"        {printable(line)}")


def _mark(passed: bool) -> str:
    return click.style("PASS" if passed else "FAIL", fg="green" if passed else "red", bold=True)


def _cell(text: str) -> str:
    return printable(text if len(text) <= _WIDEST + 8 else text[:_WIDEST] + "...")
