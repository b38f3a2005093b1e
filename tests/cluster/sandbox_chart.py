"""deploy/charts/b4-sandbox-infra, installed on a real API server."""

import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.cluster import CHARTS, helm

CHART = CHARTS / "b4-sandbox-infra"
CORE = "/api/v1/namespaces/boxes"
MARK = "b4.run/unreferenced-since"


def ago(hours):
    return (datetime.now(UTC) - timedelta(hours=hours)).isoformat()


class TestSandboxChart:
    @pytest.fixture(scope="class")
    @classmethod
    def job(cls, cluster):
        """Installs the chart, and returns the spec of the reaper's Pod."""
        cluster.sandboxes(
            "boxes", networkPolicy={"egress": [{"ports": [{"port": 443}]}]}, reaper={"enabled": True}
        )
        cron = cluster.get("/apis/batch/v1/namespaces/default/cronjobs/boxes-reaper")
        return cron["spec"]["jobTemplate"]["spec"]["template"]["spec"]

    def test_lint(self, tmp_path):
        done = helm(tmp_path, "lint", "--strict", CHART)
        assert done.returncode == 0, done.stdout

    def test_no_volume_is_deleted_by_default(self, tmp_path):
        done = helm(tmp_path, "template", CHART)
        assert done.returncode == 0 and "reaper" not in done.stdout

    def test_sandboxes_may_not_share_the_namespace_of_the_release(self, tmp_path):
        assert "release's own namespace" in helm(tmp_path, "template", CHART, "-n", "b4-sandboxes").stderr

    def test_the_namespace_is_restricted_limited_and_closed(self, cluster, job):
        pod = {"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c", "image": "i"}]}}
        assert 'violates PodSecurity \\"restricted' in cluster.api.post(f"{CORE}/pods", json=pod).text
        pod["spec"] = {**job, "serviceAccountName": "default", "serviceAccount": "default"}
        [container] = cluster.create(f"{CORE}/pods", pod, dryRun="All")["spec"]["containers"]
        assert container["resources"]["limits"]["ephemeral-storage"] == "1Gi"  # from the LimitRange
        assert cluster.get(f"{CORE}/resourcequotas/b4-sandboxes")["spec"]["hard"]["pods"] == "50"
        policies = cluster.get("/apis/networking.k8s.io/v1/namespaces/boxes/networkpolicies")["items"]
        egress, ingress, opened = (policy["spec"] for policy in policies)
        assert ingress == {"podSelector": {}, "policyTypes": ["Ingress"]}
        assert egress == {"podSelector": {}, "policyTypes": ["Egress"]}
        assert opened["podSelector"] == {"matchLabels": {"b4.run/network": "allow"}}
        assert [port["port"] for rule in opened["egress"] for port in rule["ports"]] == [53, 53, 443]

    @pytest.mark.parametrize(
        ("account", "verb", "resource", "namespace", "allowed"),
        [
            ("boxes", "create", "pods", "boxes", True),
            ("boxes", "create", "pods", "default", False),
            ("boxes", "get", "secrets", "boxes", False),
            ("boxes-reaper", "delete", "persistentvolumeclaims", "default", False),
            ("boxes-reaper", "create", "pods", "boxes", False),
        ],
    )
    @pytest.mark.usefixtures("job")
    def test_permissions(self, cluster, *, account, verb, resource, namespace, allowed):
        spec = {
            "user": f"system:serviceaccount:default:{account}",
            "resourceAttributes": {"verb": verb, "resource": resource, "namespace": namespace},
        }
        review = cluster.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
        assert review["status"]["allowed"] is allowed

    def test_the_reaper_deletes_only_claims_that_have_long_been_idle(self, cluster, job, tmp_path):
        recent = ago(167)
        marks = {
            "old": ago(169),
            "used": ago(169),
            "foreign": ago(169),
            "recent": recent,
            "garbled": "1",
            "new": None,
        }
        for name, mark in marks.items():
            labels = {} if name == "foreign" else {"app.kubernetes.io/managed-by": "b4"}
            metadata = {"name": name, "labels": labels, "annotations": {MARK: mark} if mark else {}}
            spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
            cluster.create(f"{CORE}/persistentvolumeclaims", {"metadata": metadata, "spec": spec})
        volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "used"}}]
        spec = {**job, "serviceAccountName": "default", "serviceAccount": "default", "volumes": volumes}
        cluster.create(f"{CORE}/pods", {"metadata": {"name": "user"}, "spec": spec})

        def reap(account):
            """Runs the CronJob's own command, with what a kubelet would give it."""
            (tmp_path / "token").write_text(cluster.token("default", account))
            shutil.copy(cluster.ca, tmp_path / "ca.crt")
            [container] = job["containers"]
            command = [sys.executable, *container["command"][1:], *container["args"][:-1], tmp_path]
            env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(cluster.port)}
            return subprocess.run(command, env=env, capture_output=True, text=True, check=False)

        refused = reap("nobody")
        assert refused.returncode == 1
        assert "403" in refused.stderr

        done = reap(job["serviceAccountName"])
        assert (done.returncode, done.stdout) == (0, f"deleted old, idle since {marks['old']}\n"), done.stderr
        claims = [claim["metadata"] for claim in cluster.get(f"{CORE}/persistentvolumeclaims")["items"]]
        left = {claim["name"]: claim.get("annotations", {}).get(MARK) for claim in claims}
        assert min(left.pop("new"), left.pop("garbled")) > ago(1)
        assert left == {"used": None, "foreign": marks["foreign"], "recent": recent}
