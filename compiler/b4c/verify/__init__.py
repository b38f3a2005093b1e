"""The checks of `b4c verify`. Those that import the app, the probes, run in a process of their own."""

import json
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from b4run.spec import AppSpec

_TIMEOUT_SECONDS = 120
_Status = Literal["passed", "skipped", "warning", "failed"]
Finding = tuple[_Status, str]
_BEST_FIRST = ("passed", "skipped", "warning", "failed")


class ProbeInput(NamedTuple):
    """What a probe is given."""

    spec: "AppSpec | None"  # None if the app failed to load
    targets: Sequence[str]
    providers: Sequence[str]  # those that the compiler saw


class Check(NamedTuple):
    name: str
    status: _Status
    messages: list[str]


def gather(name: str, findings: Iterable[Finding], otherwise: str) -> Check:
    """A check is as bad as its worst finding. With none it passes, and says `otherwise`."""
    found: list[Finding] = list(dict.fromkeys(findings)) or [("passed", otherwise)]
    worst = max(found, key=lambda each: _BEST_FIRST.index(each[0]))
    return Check(name, worst[0], [message for _, message in found])


def probe(
    bundle: str, root: str, environment: Mapping[str, str], targets: Sequence[str], providers: Sequence[str]
) -> list[Check]:
    """The report is written beside the bundle. What the app prints is dropped: it could hold a secret."""
    report = Path(bundle).with_name("report.json")
    request = json.dumps({"bundle": bundle, "targets": targets, "providers": providers})
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", "b4c.verify.probes", request, report],
            cwd=root,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        why = f"The app was not loaded and checked within {_TIMEOUT_SECONDS} s."
    else:
        if done.returncode == 0 and report.exists():
            return [Check(*each) for each in json.loads(report.read_bytes())]
        why = f"The process that loads the app ended early, with status {done.returncode}."
    return [Check("load", "failed", [f"{why} `b4c dev` shows what it prints."])]
