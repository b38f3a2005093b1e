from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from . import options

if TYPE_CHECKING:
    from pathlib import Path

    from b4c.evals.reports import EvalOutcome

_JSON_REPORT = ".b4/eval-report.json"
_LIVE_CONCURRENCY = 4


@click.command("eval")
@click.argument("path", required=False)
@click.option("--live", is_flag=True, help="Call the real models, and ignore the fixtures.")
@click.option("--record", is_flag=True, help="Call the real models, and save their answers as fixtures.")
@click.option(
    "--json",
    "json_file",
    is_flag=False,
    flag_value="",
    metavar="[FILE]",
    help=f"Write a JSON report.  [default: {_JSON_REPORT} in the app]",
)
@click.option("--junit", metavar="FILE", help="Write a JUnit XML report.")
@click.option(
    "--concurrency",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"How many cases run at once.  [default: 1, or {_LIVE_CONCURRENCY} with real models]",
)
@options.env_file
@options.cwd
def command(
    path: str | None,
    live: bool,
    record: bool,
    json_file: str | None,
    junit: str | None,
    concurrency: int | None,
    env_file: str | None,
    cwd: str,
) -> None:
    """Score the app's routes over their datasets.

    PATH narrows the evals to a folder or a file.
    """
    if live and record:
        raise click.UsageError("give --live or --record, not both.")
    import os
    import sys
    from pathlib import Path

    from .compiled import Compiled
    from .folders import existing_path
    from .terminal import complain, count, say

    compiled = Compiled(cwd, None)
    compiled.report()
    compiled.cache.save()
    here, root = Path(cwd).resolve(), Path(compiled.root)
    within = existing_path(path, cwd, compiled.root) if path else root.resolve()
    json_path = None if json_file is None else here / json_file if json_file else root / _JSON_REPORT
    junit_path = here / junit if junit else None
    for target in filter(None, (json_path, junit_path)):
        _check_report_path(target)
    os.chdir(root)  # as for `b4c run`

    from b4c.evals import reports
    from b4c.evals.discovery import find_evals
    from b4c.evals.session import EvalSession
    from b4c.testing.errors import AppError
    from b4c.testing.models import Mode
    from b4run.support.logs import log

    from .eval_table import show

    # The table gives a run's error. The log adds something only when it has a traceback.
    log.addFilter(lambda entry: not getattr(entry, "self_explanatory", False))
    mode: Mode = "live" if live else "record" if record else "replay"
    at_once = concurrency or (1 if mode == "replay" else _LIVE_CONCURRENCY)
    try:
        session = EvalSession(compiled.root, mode, at_once, env_file)
    except AppError as error:
        complain(str(error))
        sys.exit(1)
    outcomes = []
    try:
        for file in find_evals(session.app.ir):
            if (root / file).resolve().is_relative_to(within):
                outcomes.append(session.run(file, _progress))
                _check_packages(outcomes[-1])
                show(outcomes[-1])
    finally:
        session.close()
    if not outcomes:
        complain("no evals found. Export `eval` from evals/<name>_eval.py beside a route's index.py.")
        sys.exit(1)
    if json_path:
        json_path.write_bytes(reports.as_json(outcomes, mode))
    if junit_path:
        junit_path.write_bytes(reports.as_junit(outcomes))
    passed = sum(each.passed for each in outcomes)
    say(f"{passed} of {count(len(outcomes), 'eval')} passed")
    _check_keys(outcomes)
    sys.exit(0 if passed == len(outcomes) else 1)


def _check_report_path(target: "Path") -> None:
    """Before any model is paid for. `--json PATH` takes what was meant as the evals' path."""
    if target.is_dir() or target.suffix == ".py":
        raise click.UsageError(f"a report cannot be written to {target}. Put PATH before --json.")
    target.parent.mkdir(parents=True, exist_ok=True)


def _check_packages(outcome: "EvalOutcome") -> None:
    """Otherwise each case would repeat the command that installs them, and count against the app."""
    from b4c.errors import EnvironmentFault
    from b4c.evals.reports import faults
    from b4run.contract.codes import Code
    from b4run.contract.hints import advise_install, lacks_packages

    for case in outcome.report.cases if outcome.report else ():
        for fault in faults(case):
            if f"{Code.PROVIDER_MISSING}: " in fault or (lacks_packages() and advise_install() in fault):
                raise EnvironmentFault(fault)


def _check_keys(outcomes: "Sequence[EvalOutcome]") -> None:
    """A missing key is no verdict on the app, and must not pass as an eval with no gate."""
    from b4c.errors import EnvironmentFault
    from b4c.evals.reports import faults
    from b4run.contract.codes import Code

    for case in (case for each in outcomes if each.report for case in each.report.cases):
        for fault in faults(case):
            if f"{Code.API_KEY}: " in fault:
                raise EnvironmentFault(fault)


@contextmanager
def _progress(label: str, length: int) -> Iterator[Callable[[], object]]:
    import sys

    from .terminal import printable

    hidden = not sys.stderr.isatty()
    with click.progressbar(
        length=length, label=printable(label), show_pos=True, file=sys.stderr, hidden=hidden
    ) as bar:
        yield lambda: bar.update(1)
