"""One case against the app: replayed, live or recorded."""

from pathlib import Path
from typing import NamedTuple

from b4c.testing.app import LoadedApp
from b4c.testing.models import Mode, Models, write_fixtures

from .definition import Case
from .discovery import EvalFile
from .results import CaseResult
from .scoring import failed_case, score_case
from .waiting import settle


class Job(NamedTuple):
    name: str
    case: Case
    recording: Path
    mode: Mode


def run_job(app: LoadedApp, file: EvalFile, job: Job) -> CaseResult:
    """`app` is this case's alone until it ends."""
    definition, case = file.definition, job.case
    models = _models(job)
    app.call(app.reset())
    with models.active():
        if definition.setup:
            settle(definition.setup(app, case))
        run = app.call(
            app.run(
                file.route, case.input, models=models, principal=case.principal, middleware=case.middleware
            )
        )
        if models.misses:  # even one that the app caught: the output is then not the model's
            hint = "" if models.fixtures else f"\n`b4c eval --record` would write {job.recording.name}."
            return failed_case(definition.scorers, job.name, models.misses[0] + hint)
        result = score_case(definition.scorers, job.name, case, run)
    if job.mode == "record" and is_whole(result) and (models.recorded or job.recording.exists()):
        write_fixtures(job.recording, models.recorded)
    return result


def is_whole(result: CaseResult) -> bool:
    """Only such a case is recorded: half a recording must not replace a good one."""
    return not any(score.errored for score in result.scores)


def _models(job: Job) -> Models:
    if job.mode != "replay":
        return Models(mode=job.mode)
    if job.case.fixtures is None and job.recording.exists():
        return Models(job.recording)
    return Models(job.case.fixtures)
