"""What a target is, and how targets are found."""

import importlib
import os
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from b4c import ir
from b4c.diagnostics import Diagnostic

Files = dict[str, bytes | ir.SourceFile]


class Limits(NamedTuple):
    """The features that a target does not serve, each with a hint: why not, and what to do."""

    refused: Mapping[str, str] = {}  # an error
    ignored: Mapping[str, str] = {}  # a warning, for what the app is safe without


class Target(NamedTuple):
    """Each folder here with a `target.py` is a target, named after the folder. It exports one as `TARGET`."""

    emit: Callable[[ir.App], Files]
    runtime: Mapping[str, str]  # the packages that its bundle needs, with their versions
    limits: Callable[[ir.App], Limits]
    check: Callable[[ir.App], Iterable[Diagnostic]] = lambda app: ()  # rules of its own
    hosted: tuple[str, ...] = ()  # the packages that its host has installed already


def target_names() -> list[str]:
    here = os.path.dirname(__file__)
    return sorted(name for name in os.listdir(here) if os.path.isfile(f"{here}/{name}/target.py"))


def load_target(name: str) -> Target:
    target: Target = importlib.import_module(f"b4c_targets.{name}.target").TARGET
    return target
