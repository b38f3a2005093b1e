"""What a probe is given."""

from collections.abc import Sequence
from typing import NamedTuple

from b4run.spec import AppSpec


class Subject(NamedTuple):
    spec: AppSpec | None  # None if the app failed to load
    targets: Sequence[str]
    providers: Sequence[str]  # those that the compiler saw
