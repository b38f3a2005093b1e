"""Apps on disk, and the `b4c` command run against them."""

import json
import os
import shutil
import sys
import textwrap
from pathlib import Path

from tests.support import forks

REPOSITORY = Path(__file__).parents[2]
FIXTURES = REPOSITORY / "fixtures"
BIN = Path(sys.executable).parent


def agent(options="", imports=""):
    """The source of an agent route."""
    return f'from b4run import Agent\n{imports}\nagent = Agent(model="gpt-5-mini", {options})\n'


def clean_environment(**variables):
    """No key or proxy of the machine reaches a process under test."""
    return {
        "PATH": os.pathsep.join([str(BIN), os.defpath]),
        "LANG": "C.UTF-8",
        "LANGSMITH_TRACING": "false",
        **variables,
    }


class App:
    def __init__(self, root, files=None, fixture=None):
        self.root = Path(root)
        if fixture:
            leftovers = shutil.ignore_patterns(".b4", "__pycache__", "deploy")
            shutil.copytree(FIXTURES / fixture, self.root, symlinks=True, ignore=leftovers)
        (self.root / "src/app").mkdir(parents=True, exist_ok=True)
        self.write(files or {})

    def write(self, files):
        """Text is dedented. Bytes are written as they are."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                content = textwrap.dedent(content).removeprefix("\n").encode()
            path.write_bytes(content)

    def b4c(self, *arguments, status=0, input="", env=None):
        runs_the_app = arguments[:1] == ("eval",)  # the other commands leave that to a child
        done = forks.run(
            [BIN / "b4c", *arguments],
            cwd=self.root,
            env=clean_environment(**(env or {})),
            input=input,
            libraries=forks.RUNTIME if runs_the_app else forks.COMPILER,
        )
        assert done.returncode == status, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def diagnostics(self, status=1):
        return json.loads(self.b4c("check", "--json", status=status).stdout)["diagnostics"]

    def routes(self):
        return {route["key"]: route for route in json.loads(self.b4c("routes", "--json").stdout)["routes"]}

    def build(self, target="server"):
        self.b4c("build", "--target", target)
        return self.root / ".b4/build" / target
