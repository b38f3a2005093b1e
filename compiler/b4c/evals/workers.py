"""A process has one store and one workspace, so cases that use them run side by side in processes."""

import multiprocessing
import pickle
import signal
from concurrent.futures import ProcessPoolExecutor

from b4c.testing.app import load_app
from b4run.errors import describe

from .discovery import load_eval
from .jobs import Job, run_job
from .results import CaseResult
from .scoring import failed_case
from .waiting import waiter


class Workers:
    """Processes start as they are needed, and each loads the app once."""

    def __init__(self, count: int, root: str, live: bool, env_file: str | None) -> None:
        self._count, self._app = count, (root, live, env_file)
        self._pool: ProcessPoolExecutor | None = None

    def accept(self, jobs: list[Job]) -> bool:
        """False if a case holds what cannot be sent to a process, such as a lambda."""
        try:
            pickle.dumps(jobs)
        except Exception:
            return False
        if self._pool is None:
            self._pool = ProcessPoolExecutor(self._count, multiprocessing.get_context("spawn"), _start)
        return True

    def run(self, path: str, job: Job) -> CaseResult:
        assert self._pool
        # As bytes, because the app's own classes cannot be unpickled before it is loaded.
        return self._pool.submit(_work, *self._app, path, pickle.dumps(job)).result()

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)


def _start() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it without a traceback


def _work(root: str, live: bool, env_file: str | None, path: str, pickled: bytes) -> CaseResult:
    app = load_app(root, live=live, env_file=env_file)
    waiter.set(app.call)
    file, job = load_eval(app, path), pickle.loads(pickled)
    try:
        return run_job(app, file, job)
    except Exception as error:  # it might not survive pickling
        return failed_case(file.definition.scorers, job.name, describe(error))
