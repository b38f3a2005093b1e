"""Runs an app's eval files, for `b4c eval`."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from b4c.testing.app import LoadedApp, load_app
from b4c.testing.errors import AppError
from b4c.testing.models import Mode

from .discovery import EvalFile, load_cases, load_eval
from .jobs import Job, is_whole, run_job
from .names import case_names, recording_paths
from .reports import Outcome
from .results import CaseResult, EvalReport
from .running import grade_all

# Given a label and the number of cases, it yields what to call as each ends.
Progress = Callable[[str, int], AbstractContextManager[Callable[[], object]]]


class Session:
    def __init__(self, root: str, mode: Mode, concurrency: int, env_file: str | None) -> None:
        self.app = load_app(root, live=mode != "replay", env_file=env_file)
        self._mode, self._concurrency = mode, concurrency
        self._idle: list[LoadedApp] = [self.app]
        self._lock = threading.Lock()

    def run(self, path: str, progress: Progress) -> Outcome:
        try:
            file = load_eval(self.app, path)
            cases = load_cases(self.app, file)
        except AppError as error:
            return Outcome(path, error=str(error))
        recordings = recording_paths(Path(self.app.root, path), cases)
        jobs = [
            Job(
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
        return _with_recordings(path, report, jobs) if self._mode == "record" else Outcome(path, report)

    def close(self) -> None:
        self.app.close()

    def _grade(self, file: EvalFile, job: Job) -> CaseResult:
        """Cases that run at the same time each get stores and a workspace of their own."""
        with self._lock:
            app = self._idle.pop() if self._idle else self.app.sibling()
        try:
            return run_job(app, file, job)
        finally:
            self._idle.append(app)


def _with_recordings(path: str, report: EvalReport, jobs: list[Job]) -> Outcome:
    notes, missing = [], []
    for job, result in zip(jobs, report.cases, strict=True):
        if job.mode != "record":
            notes.append(f"skipped record (inline fixtures): {job.name}")
        elif not is_whole(result):
            missing.append(f"not recorded, because its run or a scorer failed: {job.name}")
        elif job.recording.exists():
            notes.append(f"recorded {job.recording.name}")
    return Outcome(path, report, "\n".join(missing) or None, notes)
