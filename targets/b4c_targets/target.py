"""What a target is, and how targets are found."""

import importlib
import os
from collections.abc import Callable, Mapping
from typing import NamedTuple

from b4c import ir

Files = dict[str, bytes | ir.SourceFile]


class Target(NamedTuple):
    """Each folder here with a `target.py` is a target, named after the folder. It exports one as `TARGET`."""

    emit: Callable[[ir.App], Files]
    runtime: Mapping[str, str]  # the packages that its bundle needs, with their versions
    # The features that it cannot serve in this app, each with the reason and what to do instead.
    refusals: Callable[[ir.App], Mapping[str, str]] = lambda app: {}


def target_names() -> list[str]:
    here = os.path.dirname(__file__)
    return sorted(name for name in os.listdir(here) if os.path.isfile(f"{here}/{name}/target.py"))


def load_target(name: str) -> Target:
    target: Target = importlib.import_module(f"b4c_targets.{name}.target").TARGET
    return target
