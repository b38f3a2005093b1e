"""Runs an app's eval files, for `b4c eval`."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from b4c.testing.app import LoadedApp, load_app
from b4c.testing.errors import AppError
from b4c.testing.models import Mode, Models

from .definition import Case
from .discovery import EvalFile, load_cases, load_eval
from .names import case_names, recording_paths
from .recordings import changes_since, write_recording
from .reports import EvalOutcome
from .results import CaseResult, EvalReport
from .running import failed_case, grade_all, score_case
from .waiting import settle

# Given a label and the number of cases, it yields what to call as each ends.
Progress = Callable[[str, int], AbstractContextManager[Callable[[], object]]]

_STALE = "The recording is out of date."


class _Job(NamedTuple):
    name: str
    case: Case
    recording: Path
    mode: Mode


class EvalSession:
    def __init__(self, root: str, mode: Mode, concurrency: int, env_file: str | None) -> None:
        self.app = load_app(root, live=mode != "replay", env_file=env_file)
        self._mode, self._concurrency = mode, concurrency
        self._idle: list[LoadedApp] = [self.app]
        self._lock = threading.Lock()

    def run(self, path: str, progress: Progress) -> EvalOutcome:
        try:
            file = load_eval(self.app, path)
            cases = load_cases(self.app, file)
        except AppError as error:
            return EvalOutcome(path, error=str(error))
        recordings = recording_paths(Path(self.app.root, path), cases)
        jobs = [
            _Job(
                name,
                case,
                recording,
                self._mode if self._mode == "live" or case.fixtures is None else "replay",
            )
            for name, case, recording in zip(case_names(cases), cases, recordings, strict=True)
        ]
        names = [job.name for job in jobs]
        with progress(file.definition.name, len(jobs)) as advance:
            report = grade_all(
                file.definition, names, lambda at: self._grade(file, jobs[at]), self._concurrency, advance
            )
        if self._mode == "record":
            return _with_recordings(path, report, jobs)
        # A gate that allows for some failed cases must not pass on recordings of another prompt.
        stale = sum((case.error or "").startswith(_STALE) for case in report.cases)
        fault = f"Recordings that are out of date: {stale}. Run `b4c eval --record`." if stale else None
        return EvalOutcome(path, report, fault)

    def close(self) -> None:
        self.app.close()

    def _grade(self, file: EvalFile, job: _Job) -> CaseResult:
        """Cases that run at the same time each get stores and a workspace of their own."""
        with self._lock:
            app = self._idle.pop() if self._idle else self.app.sibling()
        try:
            return _run_job(app, file, job)
        finally:
            self._idle.append(app)


def _with_recordings(path: str, report: EvalReport, jobs: list[_Job]) -> EvalOutcome:
    notes, missing = [], []
    for job, result in zip(jobs, report.cases, strict=True):
        if job.mode != "record":
            notes.append(f"skipped record (inline fixtures): {job.name}")
        elif not _is_whole(result):
            missing.append(f"not recorded, because its run or a scorer failed: {job.name}")
        elif job.recording.exists():
            notes.append(f"recorded {job.recording.name}")
    return EvalOutcome(path, report, "\n".join(missing) or None, notes)


def _run_job(app: LoadedApp, file: EvalFile, job: _Job) -> CaseResult:
    """Replays, runs live or records one case. `app` is this case's alone until it ends."""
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
            result = failed_case(definition.scorers, job.name, models.misses[0] + hint)
        else:
            result = score_case(definition.scorers, job.name, case, run)
    if _is_recorded(job) and (changes := changes_since(job.recording, models.requests)):
        return failed_case(
            definition.scorers, job.name, f"{_STALE} These have changed: {', '.join(changes)}."
        )
    if job.mode == "record" and _is_whole(result) and (models.recorded or job.recording.exists()):
        write_recording(job.recording, models)
    return result


def _is_whole(result: CaseResult) -> bool:
    """Only such a case is recorded: half a recording must not replace a good one."""
    return not any(score.errored for score in result.scores)


def _models(job: _Job) -> Models:
    if job.mode != "replay":
        return Models(mode=job.mode)
    return Models(job.recording if _is_recorded(job) else job.case.fixtures)


def _is_recorded(job: _Job) -> bool:
    return job.mode == "replay" and job.case.fixtures is None and job.recording.exists()
