"""Programs that only some tests need."""

import os
import shutil

import pytest

from tests.support.apps import BIN

_PLACES = [BIN, BIN.parent / "node/node_modules/.bin", BIN.parent / "conda/bin"]


def program(name):
    """Its path. Without it the test is skipped, but in CI it fails."""
    if path := shutil.which(name, path=os.pathsep.join([*map(str, _PLACES), os.environ["PATH"]])):
        return path
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed; see .ci/run")
