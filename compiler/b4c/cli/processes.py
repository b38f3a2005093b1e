"""Runs emitted code. Commands never load an app themselves."""

import os
import sys
from collections.abc import Mapping
from typing import NoReturn

from b4c import ir
from b4c.env_file import TRACING, read_env_file
from b4c.env_file import env_file_path as env_file_path
from b4c.names import WORKSPACE

# Apart from the build, which may be serving or committed.
RUN_BUNDLE = ".b4/local/run"


def local_environment(root: str) -> dict[str, str]:
    """Keeps the data beside the app, where it outlives any bundle."""
    defaults = {"B4_DATA_DIR": f"{root}/.b4/data", "B4_WORKSPACE_DIR": f"{root}/{WORKSPACE}"}
    return os.environ | {
        name: os.path.abspath(os.environ.get(name) or path) for name, path in defaults.items()
    }


def load_env_file(root: str, app: ir.App, given: str | None) -> dict[str, str]:
    """The local environment, with the app's `.env` filling in what the shell has not set."""
    return local_environment(root) | read_env_file(root, app, given)


def with_tracing(environment: dict[str, str]) -> dict[str, str]:
    """For `b4c dev`, a LangSmith key is enough to trace, unless a variable already says whether to."""
    if not environment.get("LANGSMITH_API_KEY") or any(map(environment.get, TRACING)):
        return environment
    return environment | {"LANGSMITH_TRACING": "true", "LANGCHAIN_TRACING_V2": "true"}


def become_python(arguments: list[str], cwd: str, environment: Mapping[str, str]) -> NoReturn:
    """Replaces this process, so that signals and the exit status are the bundle's own."""
    sys.stdout.flush()
    sys.stderr.flush()
    os.chdir(cwd)
    os.execve(sys.executable, [sys.executable, *arguments], environment)
