"""The one lifecycle of a run, whichever wire or command starts it."""

from .background_run import BackgroundRun
from .owners import Caller
from .run import Result, Run, RunEvent, Viewer
from .runner import Runner

__all__ = ["BackgroundRun", "Caller", "Result", "Run", "RunEvent", "Runner", "Viewer"]
