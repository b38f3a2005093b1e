"""Runs the probes in a process of their own, since they import the app."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from .results import Check

TIMEOUT_SECONDS = 120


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
            timeout=TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        why = f"The app was not loaded and checked within {TIMEOUT_SECONDS} s."
    else:
        if done.returncode == 0 and report.exists():
            return [Check(*each) for each in json.loads(report.read_bytes())]
        why = f"The process that loads the app ended early, with status {done.returncode}."
    return [Check("load", "failed", [f"{why} `b4c dev` shows what it prints."])]
