"""Runs emitted code. Commands never load an app themselves."""

import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, NoReturn

from b4c import ir
from b4c.names import WORKSPACE
from b4c.project.env_file import read_env_file, read_variables

if TYPE_CHECKING:  # `b4c start` compiles nothing
    from .compiled import Compiled

# Apart from the build, which may be serving or committed.
LOCAL_BUNDLES = ".b4/local"


def local_environment(root: str) -> dict[str, str]:
    """Keeps the data beside the app, where it outlives any bundle."""
    defaults = {"B4_DATA_DIR": f"{root}/.b4/data", "B4_WORKSPACE_DIR": f"{root}/{WORKSPACE}"}
    return os.environ | {
        name: os.path.abspath(os.environ.get(name) or path) for name, path in defaults.items()
    }


def load_env_file(root: str, app: ir.App, given: str | None) -> dict[str, str]:
    """The local environment, with the app's `.env` filling in what the shell has not set."""
    return local_environment(root) | read_env_file(root, app, given)


def client_environment(env_file: str | None) -> dict[str, str]:
    """For calling a server, which may be anywhere: so only a file that was asked for is read."""
    return os.environ | (read_variables(env_file, must_exist=True) if env_file else {})


def write_bundle(compiled: "Compiled", environment: Mapping[str, str], folder: str) -> dict[str, str]:
    """Gives the environment in which `python -P -m` finds the bundle's modules, and not the app's root."""
    from b4c.checks.installed import check_installed

    environment = {**check_installed(compiled.app), **environment}
    compiled.local_bundle(folder).write()
    path = os.pathsep.join(filter(None, (folder, environment.get("PYTHONPATH"))))
    return {**environment, "PYTHONPATH": path}


def write_run_bundle(compiled: "Compiled", environment: Mapping[str, str]) -> dict[str, str]:
    """The one that `b4c run`, `b4c memory` and `b4c data` share."""
    environment = write_bundle(compiled, environment, f"{compiled.root}/{LOCAL_BUNDLES}/run")
    compiled.cache.save()
    return environment


def become_python(arguments: list[str], cwd: str, environment: Mapping[str, str]) -> NoReturn:
    """Replaces this process, so that signals and the exit status are the bundle's own."""
    sys.stdout.flush()
    sys.stderr.flush()
    os.chdir(cwd)
    os.execve(sys.executable, [sys.executable, *arguments], environment)
