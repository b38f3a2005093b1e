"""The emitted Dockerfile, built and run with buildah on a Debian base that stands in for Python's image."""

import base64
import functools
import json
import os
import re
import shutil
import signal
import ssl
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.support.apps import REPOSITORY, App, agent
from tests.support.compiler import WORKFLOW, emitted
from tests.support.model import calls, says
from tests.support.programs import missing, program
from tests.support.server import messages, until, user

PASSWORD = "made-up-password"
PRICES = {
    "pyproject.toml": '[project]\nname = "prices"\nversion = "1"\n',
    "prices.py": "TEA = 3\n",
}
TOOL = """
    import os, shutil

    import prices

    def look() -> dict:
        return {
            "price": prices.TEA,
            "user": os.getuid(),
            "git": shutil.which("git"),
            "writable": [path for path in ("/app", "/app/server.py", "/data") if os.access(path, os.W_OK)],
        }
"""
LOCK = """
    version = 1

    [[package]]
    name = "shop"
    version = "1"
    source = { virtual = "." }

    [[package]]
    name = "till"
    version = "1"
    source = { registry = "https://index.test/simple" }
    dependencies = [{ name = "prices" }]

    [[package]]
    name = "prices"
    version = "1"
    source = { git = "https://git.test/prices?rev=v1#abc123" }
"""


def project(dependency):
    return {"pyproject.toml": f'[project]\nname = "shop"\nversion = "1"\ndependencies = ["{dependency}"]\n'}


@pytest.mark.parametrize(
    ("files", "packages"),
    [
        (project("gitdb"), []),
        (project("prices @ git+https://git.test/prices@v1"), ["git"]),
        (project("prices @ git+ssh://git@git.test/prices@v1"), ["git openssh-client"]),
        (project("till") | {"uv.lock": LOCK}, ["git"]),
        (project("prices") | {"constraints.txt": "prices @ git+https://git.test/prices@v1\n"}, ["git"]),
    ],
)
def test_git_is_installed_only_for_a_dependency_that_needs_it(make_app, files, packages):
    dockerfile = emitted(make_app({"src/app/a/index.py": WORKFLOW} | files))["Dockerfile"]
    assert re.findall(r"--no-install-recommends (.*) \\", dockerfile) == packages
    assert re.findall(r"--auto-remove (.*) \\", dockerfile) == packages


class PrivateRepository(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["authorization"] == "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode():
            return super().do_GET()
        self.send_response(401)
        self.send_header("www-authenticate", 'Basic realm="git"')
        self.end_headers()


@pytest.fixture
def repository(tmp_path):
    """The URL of a package in a Git repository that asks for a password."""
    root = App(tmp_path / "prices", PRICES).root
    git = [program("git"), "-C", root, "-c", "user.name=Ann", "-c", "user.email=ann@example.test"]
    for command in ("init -q", "add .", "commit -qm Start", "tag v1", "update-server-info"):
        subprocess.run([*git, *command.split()], check=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(PrivateRepository, directory=root)) as host:
        threading.Thread(target=host.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{host.server_port}/.git"
        host.shutdown()


class Buildah:
    def __init__(self, folder):
        places = ["--root", folder / "storage", "--runroot", folder / "run"]
        self.command = [program("buildah"), *places, "--storage-driver", "vfs"]
        self.env = {**os.environ, "BUILDAH_ISOLATION": "chroot"}

    def __call__(self, *arguments):
        done = subprocess.run([*self.command, *arguments], env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()


@pytest.fixture
def buildah(tmp_path):
    run = Buildah(tmp_path)
    if os.geteuid() != 0:
        missing("buildah for root")
    program("debootstrap")
    subprocess.run([REPOSITORY / ".ci/image-base"], check=True)
    base = run("from", "scratch")
    run("add", base, REPOSITORY / ".venv/image-base.tar", "/")
    run("config", "--env", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", base)
    run("commit", "--rm", base, "python:3.11-slim")
    yield run
    shutil.rmtree(tmp_path / "storage")  # gigabytes, which pytest would keep


def package_settings(folder):
    """Arguments that give the build this machine's package index and certificates, and leave no trace."""
    pip = [sys.executable, "-m", "pip", "config", "list"]
    listed = subprocess.run(pip, capture_output=True, text=True, check=True).stdout
    settings = dict(re.findall(r"^(?:global|install|:env:)\.(.+?)='(.*)'$", listed, re.MULTILINE))
    settings |= dict(re.findall(r"^:env:\.(.+?)='(.*)'$", listed, re.MULTILINE))
    lines = [f"{key} = {settings[key]}" for key in ("index-url", "trusted-host", "proxy") if key in settings]
    (folder / "pip.conf").write_text("\n".join(["[global]", "cert = /etc/pip.crt", *lines]))
    certificates = settings.get("cert") or ssl.get_default_verify_paths().cafile
    return ["--volume", f"{folder}/pip.conf:/etc/pip.conf:ro", "--volume", f"{certificates}:/etc/pip.crt:ro"]


@pytest.mark.timeout(900)  # the first run also makes the base
def test_the_image_installs_from_a_private_repository_and_serves_a_turn(
    make_app, model, buildah, repository, tmp_path
):
    files = {"src/app/a/index.py": agent(), "src/app/a/tools/look.py": TOOL}
    bundle = make_app(files | project(f"prices @ git+{repository}@v1")).build()
    (tmp_path / "netrc").write_text(f"machine 127.0.0.1 login me password {PASSWORD}\n")
    options = ["--format", "docker", "--pull-never", "--secret", f"id=netrc,src={tmp_path}/netrc"]
    buildah("build", *options, *package_settings(tmp_path), "--tag", "shop", bundle)
    container = buildah("from", "--pull-never", "shop")
    places = [f"{buildah('mount', container)}/{name}" for name in ("root", "etc", "app", "usr/local", "tmp")]
    assert subprocess.run(["grep", "-rlF", PASSWORD, *places]).returncode == 1

    config = json.loads(buildah("inspect", "--type", "image", "shop"))["Docker"]["config"]
    variables = {**model.env, "B4_API_KEY": "k" * 32, "HOST": "127.0.0.1", "PORT": "0"}
    command = ["run", *(f"--env={name}={value}" for name, value in variables.items()), container]
    log = tmp_path / "log"
    with log.open("w") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        process = subprocess.Popen(
            [*buildah.command, *command, "--", *config["Cmd"]],
            env=buildah.env,
            start_new_session=True,
            **streams,
        )
    try:
        address = re.compile(r"Listening on (http://\S+:\d+)\s")
        until(lambda: address.search(log.read_text()) or process.poll() is not None, 180)
        assert process.poll() is None, log.read_text()
        model.plays(calls("look"), says("done"))
        response = httpx.post(
            f"{address.search(log.read_text())[1]}/threads/t/runs/wait",
            json={"route": "/a#agent", "input": user()},
            headers={"authorization": f"Bearer {variables['B4_API_KEY']}"},
            timeout=60,
            trust_env=False,
        )
        assert response.status_code == 200, response.text + log.read_text()
        seen = json.loads(messages(response.json())[-2]["content"])
        assert seen == {"price": 3, "user": 1000, "git": None, "writable": ["/data"]}
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGTERM)
        process.wait(60)
