"""Programs that only some tests need."""

import os
import shutil

import pytest

from tests.support.apps import BIN

_PLACES = [BIN, BIN.parent / "node/node_modules/.bin", BIN.parent / "conda/bin"]


def program(name):
    """Its path."""
    if path := shutil.which(name, path=os.pathsep.join([*map(str, _PLACES), os.environ["PATH"]])):
        return path
    return missing(name)


def missing(name):
    """Skips the test, but in CI fails it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed; see .ci/run")
