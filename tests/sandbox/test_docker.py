"""The provider and the official client, against a stand-in for the engine."""

import asyncio
import secrets
import sys
import tempfile
import threading
from dataclasses import replace

import pytest

from b4run.api.backends import BackendContext
from b4run.contract.hints import install_command
from b4run.sandbox import DockerSandbox, SandboxPolicy
from b4run.sandbox.conformance import CHECKS
from tests.sandbox.docker_stand_in import StandIn

POLICY = SandboxPolicy(network="deny")
NAME = f"b4-{secrets.token_hex(20)}"


@pytest.fixture
def engine(monkeypatch):
    with tempfile.TemporaryDirectory() as folder, StandIn(folder) as server:  # a socket's path is short
        monkeypatch.setenv("DOCKER_CONFIG", folder)
        yield server
        server.shutdown()


def provider(engine, image="tools:1", **options):
    return DockerSandbox(image, host=engine.host, **options)


def acquire(engine, policy=POLICY, **options):
    """With a new provider, as another process would."""
    return asyncio.run(provider(engine, **options).acquire(NAME, policy))


def run(handle, command):
    context = BackendContext("/workspace", "t", threading.Event())
    return asyncio.run(handle.exec.run_command(command, context))["stdout"]


def is_empty(engine):
    return not engine.containers and not list(engine.volumes.iterdir())


def test_conformance(engine):
    async def check_all():
        sandbox = provider(engine)
        await asyncio.gather(*(check(sandbox) for check in CHECKS))

    asyncio.run(check_all())
    assert is_empty(engine)


def test_a_container_is_hardened_and_its_volume_is_its_users(engine):
    acquire(engine, replace(POLICY, memory_mb=256, cpus=0.5, env={"TOKEN": "a=b"}), runtime="runsc")
    owner, box = engine.created
    assert (box["User"], box["Env"]) == ("1000:1000", ["HOME=/workspace", "TOKEN=a=b"])
    assert box["HostConfig"] == {
        "Mounts": [
            {"Type": "volume", "Source": NAME, "Target": "/workspace", "VolumeOptions": {"NoCopy": True}}
        ],
        "Runtime": "runsc",
        "Init": True,
        "NetworkMode": "none",
        "CapDrop": ["ALL"],
        "SecurityOpt": ["no-new-privileges"],
        "ReadonlyRootfs": True,
        "Tmpfs": {"/tmp": "exec,mode=1777", "/run": "mode=1777"},
        "PidsLimit": 512,
        "Memory": 268_435_456,
        "MemorySwap": 268_435_456,
        "NanoCpus": 500_000_000,
    }
    assert owner["Cmd"][-2:] == ["1000:1000", "/workspace"]
    assert (owner["HostConfig"]["NetworkMode"], owner["Env"]) == ("none", ["PATH=/usr/bin:/bin"])
    assert len(engine.containers) == 1


@pytest.mark.parametrize(
    ("change", "key", "value"),
    [
        ({"network": "allow"}, "NetworkMode", "bridge"),
        ({"drop_all_capabilities": False}, "CapDrop", []),
        ({"no_new_privileges": False}, "SecurityOpt", []),
        ({"read_only_root_filesystem": False}, "ReadonlyRootfs", False),
        ({"run_as_non_root": False}, "User", "0:0"),
        ({"run_as_non_root": {"uid": 7, "gid": 8}}, "User", "7:8"),
        ({"allowlist": ["192.0.2.0/24"]}, "NetworkMode", "none"),
        ({"pids_limit": 9}, "PidsLimit", 9),
        ({"env": {"HOME": "/tmp"}}, "Env", ["HOME=/tmp"]),
    ],
)
def test_a_new_policy_replaces_the_container(engine, change, key, value):
    acquire(engine)
    acquire(engine, replace(POLICY, **change))
    [container] = engine.containers.values()
    assert (container["Config"] | container["Config"]["HostConfig"])[key] == value


def test_it_reattaches_until_the_tag_names_another_image(engine):
    run(acquire(engine), "echo kept >file")
    before = set(engine.containers)
    acquire(engine, replace(POLICY, timeout_seconds=3))
    assert set(engine.containers) == before
    engine.images["tools:1"] = "sha256:2"
    assert run(acquire(engine), "cat file") == "kept\n"
    assert [each["Config"]["Image"] for each in engine.containers.values()] == ["sha256:2"]


def test_racing_processes_share_one_container(engine):
    async def race():
        return await asyncio.gather(*(provider(engine).acquire(NAME, POLICY) for _ in range(6)))

    assert [run(handle, "echo >>n; wc -l <n") for handle in asyncio.run(race())][-1] == "6\n"
    assert len(engine.containers) == 1


def test_a_handle_outlives_its_container_but_not_its_volume(engine):
    handle = acquire(engine)
    run(handle, "echo kept >file")
    engine.stop(engine.container(NAME))
    assert run(handle, "cat file") == "kept\n"
    asyncio.run(provider(engine).release(NAME))
    assert run(handle, "cat file") == "kept\n"
    asyncio.run(provider(engine).destroy(NAME))
    with pytest.raises(RuntimeError, match="was destroyed"):
        run(handle, "true")
    assert is_empty(engine)


def test_a_container_of_that_name_that_is_not_a_sandbox_is_left_alone(engine):
    engine.create(NAME, {"Labels": {}})
    with pytest.raises(RuntimeError, match="is not a sandbox"):
        acquire(engine)
    asyncio.run(provider(engine).release(NAME))
    assert len(engine.containers) == 1


def test_preflight_pulls_and_names_what_is_not_enforced(engine):
    sandbox = provider(engine, "remote:2")
    assert asyncio.run(sandbox.preflight(replace(POLICY, denylist=["a.test"]))) == (True, "Docker 28.0.0", [])
    engine.info |= {"MemoryLimit": False, "CpuCfsQuota": False, "PidsLimit": False}
    result = asyncio.run(sandbox.preflight(SandboxPolicy(disk_gb=1, memory_mb=64, cpus=1)))
    assert result.ok
    for word, warning in zip(["disk_gb", "memory_mb", "cpus", "pids_limit"], result.warnings, strict=True):
        assert word in warning
    assert is_empty(engine)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"image": "absent"}, "could not pull absent: manifest unknown"),
        ({"image": "bare"}, "bare needs sh and coreutils"),
        ({"network": "typo"}, "network typo not found"),
    ],
)
def test_a_failed_preflight_names_the_cause_and_leaves_nothing(engine, options, cause):
    engine.images["bare"] = "sha256:bare"
    result = asyncio.run(provider(engine, **options).preflight(SandboxPolicy(network="allow")))
    assert not result.ok and cause in result.detail
    assert is_empty(engine)


def test_an_engine_that_starts_later_is_found(engine):
    late = engine.volumes.parent / "late.sock"
    sandbox = DockerSandbox("tools:1", host=f"unix://{late}")
    result = asyncio.run(sandbox.preflight(POLICY))
    assert not result.ok and "No such file" in result.detail
    late.symlink_to(engine.server_address)
    assert asyncio.run(sandbox.preflight(POLICY)).ok


def test_a_missing_client_is_named(engine, monkeypatch):
    monkeypatch.setitem(sys.modules, "docker", None)
    assert install_command("docker") in asyncio.run(provider(engine).preflight(POLICY)).detail


@pytest.mark.parametrize(
    "options", [{"image": " "}, {"host": ""}, {"network": "host"}, {"network": "container:db"}]
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        DockerSandbox(**{"image": "tools:1", **options})
