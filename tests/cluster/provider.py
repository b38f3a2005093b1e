"""KubernetesSandbox with exactly the chart's Role, on a real API server and a stand-in node."""

import asyncio
import secrets
import socket
import sys
import threading
from dataclasses import replace

import pytest

from b4run.api.backends import BackendContext
from b4run.sandbox import KubernetesSandbox, SandboxPolicy
from b4run.sandbox.conformance import CHECKS
from b4run.sandbox.kubernetes import OPERATIONS
from b4run.sandbox.kubernetes.api import ClusterError
from b4run.sandbox.kubernetes.manifests import REAPER_MARK
from tests.support.cluster import CHARTS
from tests.support.kubelet import RUNNING, kubelet

NAMESPACE = "provider"
BASE = f"/api/v1/namespaces/{NAMESPACE}"
PODS, CLAIMS = f"{BASE}/pods", f"{BASE}/persistentvolumeclaims"
POLICIES = f"/apis/networking.k8s.io/v1/namespaces/{NAMESPACE}/networkpolicies"
DENY = SandboxPolicy(network="deny")
CTX = BackendContext("/workspace", "thread", threading.Event())
MERGE = {"Content-Type": "application/merge-patch+json"}
run = asyncio.run


def sandbox(kubeconfig, **options):
    return KubernetesSandbox(
        image="debian:13-slim", kubeconfig=kubeconfig, **{"namespace": NAMESPACE, **options}
    )


class TestProvider:
    @pytest.fixture(scope="class")
    @staticmethod
    def role(cluster):
        return cluster.sandboxes(NAMESPACE)

    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def node(cluster, role, tmp_path_factory):
        with kubelet(cluster, NAMESPACE, tmp_path_factory.mktemp("volumes")) as node:
            yield node

    @pytest.fixture
    def provider(self, role):
        return sandbox(role)

    @pytest.fixture
    def name(self, provider, node):
        name = f"b4-{secrets.token_hex(20)}"
        yield name
        node.state = RUNNING
        run(provider.destroy(name))

    def test_conformance(self, provider):
        async def together():
            await asyncio.gather(*(check(provider) for check in CHECKS))

        run(together())

    def test_the_role_is_exactly_what_preflight_reviews(self, cluster):
        roles = cluster.get(f"/apis/rbac.authorization.k8s.io/v1/namespaces/{NAMESPACE}/roles")["items"]
        granted = [
            {
                (g, r, v)
                for x in role["rules"]
                for g in x["apiGroups"]
                for r in x["resources"]
                for v in x["verbs"]
            }
            for role in roles
        ]
        assert set(OPERATIONS) in granted

    def test_objects_are_hardened_and_removed(self, cluster, provider, role, name):
        policy = SandboxPolicy(network="deny", memory_mb=256, cpus=0.5, disk_gb=1.5, env={"A": "$(HOME)"})
        policy = replace(policy, run_as_non_root={"uid": 7, "gid": 8})
        run(sandbox(role, storage_class="fast").acquire(name, policy))
        pod, claim, fence = (cluster.get(f"{kind}/{name}") for kind in (PODS, CLAIMS, POLICIES))
        [container] = pod["spec"]["containers"]
        assert [volume["name"] for volume in pod["spec"]["volumes"]] == ["workspace", "tmp", "run"]
        assert [pod["spec"]["securityContext"][key] for key in ("runAsUser", "runAsGroup", "fsGroup")] == [
            7,
            8,
            8,
        ]
        assert not pod["spec"]["enableServiceLinks"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["resources"]["limits"].items() >= {"cpu": "500m", "memory": "256Mi"}.items()
        assert {"name": "A", "value": "$$(HOME)"} in container["env"]
        assert claim["spec"]["storageClassName"] == "fast"
        assert claim["spec"]["resources"]["requests"] == {"storage": "1536Mi"}
        assert fence["spec"].pop("podSelector")["matchLabels"].items() <= pod["metadata"]["labels"].items()
        assert fence["spec"] == {"policyTypes": ["Ingress", "Egress"]}
        assert fence["metadata"]["ownerReferences"][0]["uid"] == claim["metadata"]["uid"]
        run(provider.destroy(name))
        assert {cluster.api.get(f"{kind}/{name}").status_code for kind in (PODS, CLAIMS, POLICIES)} == {404}

    def test_replicas_share_a_pod_until_the_policy_changes(self, cluster, provider, role, name):
        async def race():
            await asyncio.gather(*(sandbox(role).acquire(name, DENY) for _ in range(3)))

        def uid():
            return cluster.get(f"{PODS}/{name}")["metadata"]["uid"]

        run(race())
        first = uid()
        run(provider.acquire(name, DENY))
        assert uid() == first
        run(provider.acquire(name, SandboxPolicy(network="allow")))
        assert uid() != first
        assert cluster.get(f"{POLICIES}/{name}")["spec"]["policyTypes"] == ["Ingress"]

    def test_an_allowlist_opens_its_addresses_and_no_names(self, cluster, provider, name):
        listed = replace(DENY, allowlist=["a.test", "192.0.2.0/24", "2001:DB8::1", "192.0.2.9"])
        checked = run(provider.preflight(listed))
        assert not checked.ok and "the allowlist for a.test." in checked.detail
        assert run(provider.preflight(replace(listed, allowlist=listed.allowlist[1:]))).ok
        run(provider.acquire(name, listed))
        first = cluster.get(f"{PODS}/{name}")["metadata"]["uid"]
        addresses, dns = cluster.get(f"{POLICIES}/{name}")["spec"]["egress"]
        blocks = ["192.0.2.0/24", "192.0.2.9/32", "2001:db8::1/128"]
        assert addresses == {"to": [{"ipBlock": {"cidr": each}} for each in blocks]}
        assert dns["to"] and [each["port"] for each in dns["ports"]] == [53, 53]
        run(provider.acquire(name, replace(DENY, allowlist=["a.test"])))
        assert cluster.get(f"{PODS}/{name}")["metadata"]["uid"] != first
        closed = cluster.get(f"{POLICIES}/{name}")["spec"]
        assert "egress" not in closed and "Egress" in closed["policyTypes"]

    def test_a_lost_pod_comes_back_with_its_files(self, cluster, provider, role, node, name):
        handle = run(provider.acquire(name, DENY))
        run(handle.exec.run_command(r"printf '\377\0\200' > kept", CTX))
        run(sandbox(role).release(name))
        assert run(handle.filesystem.read_binary_file("/workspace/kept", CTX)) == b"\xff\0\x80"
        node.patch_status(f"{PODS}/{name}", {"phase": "Failed", "reason": "Evicted"})
        run(provider.acquire(name, DENY))
        assert cluster.get(f"{PODS}/{name}")["status"]["phase"] == "Running"
        run(provider.destroy(name))
        with pytest.raises(ClusterError, match="not found"):
            run(handle.exec.run_command("true", CTX))

    def test_use_resets_the_reapers_clock(self, cluster, provider, name):
        assert any(REAPER_MARK in file.read_text() for file in CHARTS.glob("b4-sandbox-infra/**/*.py"))
        run(provider.acquire(name, DENY))
        mark = {"metadata": {"annotations": {REAPER_MARK: "1"}}}
        cluster.api.patch(f"{CLAIMS}/{name}", json=mark, headers=MERGE).raise_for_status()
        run(provider.acquire(name, DENY))
        assert "annotations" not in cluster.get(f"{CLAIMS}/{name}")["metadata"]

    @pytest.mark.parametrize(
        ("reason", "seconds", "message"),
        [
            ("ImagePullBackOff", 60, "cannot start from image debian"),
            ("ContainerCreating", 1, "after 1 seconds"),
        ],
    )
    def test_a_failed_start_says_why(self, cluster, role, node, name, reason, seconds, message):
        node.state = {"waiting": {"reason": reason, "message": "the cause"}}
        with pytest.raises(ClusterError, match=f"{message}.*{reason}: the cause"):
            run(sandbox(role, startup_timeout_seconds=seconds).acquire(name, DENY))
        left = cluster.api.get(f"{PODS}/{name}")
        assert left.status_code == 404 or "deletionTimestamp" in left.json()["metadata"]

    def test_a_full_quota(self, cluster, provider, node, name):
        quota, full = f"{BASE}/resourcequotas", {"pods": "0"}
        cluster.create(quota, {"metadata": {"name": "full"}, "spec": {"hard": full}})
        node.patch_status(f"{quota}/full", {"hard": full, "used": full})
        try:
            while not any("exceeded quota" in each for each in run(provider.preflight(DENY)).warnings):
                pass  # admission reads quotas from a cache
            with pytest.raises(ClusterError, match="exceeded quota: full"):
                run(provider.acquire(name, DENY))
        finally:
            cluster.api.delete(f"{quota}/full")

    def test_preflight(self, cluster, provider):
        good = run(provider.preflight(SandboxPolicy()))
        assert good.ok and "pids_limit" in {each.split()[0] for each in good.warnings}
        assert cluster.api.get(f"{CLAIMS}/b4-preflight").status_code == 404
        root = run(provider.preflight(SandboxPolicy(run_as_non_root=False)))
        assert not root.ok and "violates PodSecurity" in root.detail
        stranger = run(sandbox(cluster.kubeconfig_of("default", "stranger")).preflight(DENY))
        assert not stranger.ok
        assert all(f"{verb} {resource}" in stranger.detail for _, resource, verb in OPERATIONS)

    def test_preflight_tells_its_failures_apart(self, cluster, role, tmp_path, monkeypatch):
        def detail(text):
            (tmp_path / "config").write_text(text)
            result = run(sandbox(tmp_path / "config").preflight(DENY))
            assert not result.ok
            return result.detail

        text = role.read_text()
        assert "access review failed" in detail(text.replace('"token": "', '"token": "x'))
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            nowhere = f"http://127.0.0.1:{deaf.getsockname()[1]}"
            assert "Cannot reach" in detail(text.replace(cluster.url, nowhere))
        assert "Cannot load" in detail("")
        monkeypatch.setitem(sys.modules, "kubernetes", None)
        assert "pip install" in detail(text)

    @pytest.mark.parametrize("bad", [{"namespace": "a/b"}, {"startup_timeout_seconds": 0}])
    def test_bad_options(self, role, bad):
        with pytest.raises(ValueError, match=next(iter(bad))):
            sandbox(role, **bad)
