"""Runs an app's eval files, for `b4c eval`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from b4c.testing.app import load_app
from b4c.testing.errors import AppError
from b4c.testing.models import Mode

from .discovery import EvalFile, load_cases, load_eval
from .jobs import Job, is_whole, run_job, shares_data
from .names import case_names, recording_paths
from .reports import Outcome
from .results import CaseResult, EvalReport
from .running import grade_all
from .waiting import waiter
from .workers import Workers

# Given a label and the number of cases, it yields what to call as each ends.
Progress = Callable[[str, int], AbstractContextManager[Callable[[], object]]]


class Session:
    def __init__(self, root: str, mode: Mode, concurrency: int, env_file: str | None) -> None:
        self.app = load_app(root, live=mode != "replay", env_file=env_file)
        self._mode, self._concurrency = mode, concurrency
        self._workers = Workers(concurrency, root, mode != "replay", env_file)
        waiter.set(self.app.call)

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
        with progress(file.definition.name, len(jobs)) as advance:
            report = self._grade(file, jobs, advance)
        return _with_recordings(path, report, jobs) if self._mode == "record" else Outcome(path, report)

    def close(self) -> None:
        self._workers.close()
        self.app.close()

    def _grade(self, file: EvalFile, jobs: list[Job], advance: Callable[[], object]) -> EvalReport:
        shares = shares_data(self.app, file)
        apart = shares and min(self._concurrency, len(jobs)) > 1 and self._workers.accept(jobs)

        def grade(index: int) -> CaseResult:
            job = jobs[index]
            return self._workers.run(file.path, job) if apart else run_job(self.app, file, job)

        at_once = 1 if shares and not apart else self._concurrency
        return grade_all(file.definition, [job.name for job in jobs], grade, at_once, advance)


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
