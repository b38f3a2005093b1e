"""What needs a real engine. It runs only on the one that B4_TEST_DOCKER_HOST names, on this machine."""

import asyncio
import os
import secrets
import shutil
import subprocess
import threading
from pathlib import Path

import httpx
import pytest

from b4run.api.backends import BackendContext
from b4run.sandbox import DockerSandbox, SandboxPolicy
from b4run.sandbox.conformance import CHECKS
from tests.support.programs import program

HOST = os.environ.get("B4_TEST_DOCKER_HOST")
COMPOSE = Path(__file__).parents[2] / "deploy/compose.yaml"

pytestmark = [pytest.mark.skipif(not HOST, reason="B4_TEST_DOCKER_HOST is not set"), pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def provider():
    return DockerSandbox("debian:stable-slim", host=HOST)


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_conformance(provider, check):
    asyncio.run(check(provider))


def test_the_hardening_holds(provider):
    name = f"b4-{secrets.token_hex(20)}"
    context = BackendContext("/workspace", "t", threading.Event())
    expected = {
        "id -u; stat -c %u .; echo $HOME": ["1000", "1000", "/workspace"],
        "grep -E 'CapBnd|NoNewPrivs' /proc/self/status | cut -f2": ["0000000000000000", "1"],
        "touch /var/tmp/x || echo refused; touch /tmp/x /run/x && echo allowed": ["refused", "allowed"],
        "cat /sys/class/net/*/operstate | grep -c '^up'": ["0"],
        "cd /sys/fs/cgroup; cat pids.max memory.max cpu.max": ["512", "134217728", "50000", "100000"],
    }

    async def observe():
        try:
            handle = await provider.acquire(name, SandboxPolicy(network="deny", memory_mb=128, cpus=0.5))
            return {
                each: (await handle.exec.run_command(each, context))["stdout"].split() for each in expected
            }
        finally:
            await provider.destroy(name)

    assert asyncio.run(observe()) == expected


def test_the_image_builds_and_keeps_threads_in_postgres(make_app):
    app = make_app({"src/app/hello/index.py": "async def workflow(state):\n    return {'said': 'hello'}\n"})
    app.build()
    shutil.copy(COMPOSE, app.root)
    key, project = secrets.token_hex(24), f"b4-test-{secrets.token_hex(4)}"
    variables = {"POSTGRES_PASSWORD": key, "B4_API_KEY": key, "OPENAI_API_KEY": "unused", "APP_PORT": "0"}

    def compose(*arguments):
        command = [program("docker"), "--host", HOST, "compose", "--project-name", project, *arguments]
        env = os.environ | variables
        return subprocess.run(command, cwd=app.root, env=env, check=True, stdout=subprocess.PIPE, text=True)

    def call(method, path, **options):
        url = f"http://{compose('port', 'app', '8000').stdout.strip()}{path}"
        headers = {"authorization": f"Bearer {key}"}
        return httpx.request(method, url, headers=headers, trust_env=False, **options).raise_for_status()

    try:
        compose("up", "--build", "--wait")
        body = {"route": "/hello#workflow", "input": {}}
        assert call("POST", "/threads/kept/runs/wait", json=body).json() == {"said": "hello"}
        assert compose("exec", "-T", "app", "id", "-u").stdout == "1000\n"
        assert ".sqlite" not in compose("exec", "-T", "app", "ls", "/data").stdout
        compose("down")
        compose("up", "--wait")
        assert call("GET", "/threads/kept").json()["status"] == "idle"
    finally:
        compose("down", "--volumes", "--rmi", "local")
