"""Scripted and recorded models: fixtures answer in place of any provider."""

from .files import Fixtures, as_fixtures, load_fixtures, write_fixtures
from .fixture import Fixture, FixtureError, ModelMiss, ScriptedModelError
from .request import ModelRequest
from .scripts import Script, script
from .session import Mode, Models, prepare

__all__ = [
    "Fixture",
    "FixtureError",
    "Fixtures",
    "Mode",
    "ModelMiss",
    "ModelRequest",
    "Models",
    "Script",
    "ScriptedModelError",
    "as_fixtures",
    "load_fixtures",
    "prepare",
    "script",
    "write_fixtures",
]
