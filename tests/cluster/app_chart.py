"""deploy/charts/b4-app, installed on a real API server."""

import base64
import subprocess

import pytest

from tests.support.cluster import CHARTS, helm

IMAGE = {"image": {"repository": "shop", "tag": "1.10"}}
POSTGRES = {"postgres": {"secretName": "database"}}
INGRESS = {"ingress": {"enabled": True, "host": "shop.test"}}
TEXT = 'a: "b"\n- {{ .Release.Name }} \\ # é 🍵'
CORE = "/api/v1/namespaces/apps"


def group(name, resource):
    return f"/apis/{name}/namespaces/apps/{resource}"


def admitted(cluster, release):
    """The Deployment's spec, and its Pod as the restricted namespace admits it."""
    spec = cluster.get(group("apps/v1", f"deployments/{release}"))["spec"]
    pod = {**spec["template"], "metadata": {**spec["template"]["metadata"], "name": release}}
    return spec, cluster.create(f"{CORE}/pods", pod, dryRun="All")


def variables(pod):
    return {v["name"]: v.get("value", v.get("valueFrom")) for v in pod["spec"]["containers"][0]["env"]}


class TestAppChart:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def namespace(cls, cluster):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        cluster.create("/api/v1/namespaces", {"metadata": {"name": "apps", "labels": labels}})

    def test_lint(self, tmp_path):
        done = helm(tmp_path, "lint", "--strict", CHARTS / "b4-app", values=IMAGE)
        assert done.returncode == 0, done.stdout

    def test_sqlite_has_one_replica_and_a_volume_that_outlives_the_release(self, cluster):
        cluster.install("b4-app", "small", "apps", IMAGE)
        spec, pod = admitted(cluster, "small")
        assert (spec["replicas"], spec["strategy"]) == (1, {"type": "Recreate"})
        [container] = pod["spec"]["containers"]
        assert container["image"] == "shop:1.10"
        assert container["livenessProbe"]["httpGet"]["path"] == "/healthz"
        assert container["readinessProbe"]["httpGet"]["path"] == "/readyz"
        assert container["securityContext"]["readOnlyRootFilesystem"]
        mounts = {mount["mountPath"]: mount["name"] for mount in container["volumeMounts"]}
        assert set(mounts) == {"/data", "/tmp", "/home/app"}  # and so no token
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        assert volumes[mounts[variables(pod)["B4_DATA_DIR"]]]["persistentVolumeClaim"]["claimName"] == "small"
        assert (
            cluster.get(f"{CORE}/services/small")["spec"]["selector"].items()
            <= pod["metadata"]["labels"].items()
        )

        spec["template"]["spec"]["containers"][0]["securityContext"]["allowPrivilegeEscalation"] = True
        refused = cluster.api.post(f"{CORE}/pods", json={**spec["template"], "metadata": {"name": "lax"}})
        assert "violates PodSecurity" in refused.text

        assert helm(cluster.home, "uninstall", "small", "--namespace=apps").returncode == 0
        assert cluster.api.get(f"{CORE}/services/small").status_code == 404
        assert "deletionTimestamp" not in cluster.get(f"{CORE}/persistentvolumeclaims/small")["metadata"]

    def test_postgres_with_every_option_and_back(self, cluster, tmp_path):
        values = {
            "image": {"repository": "shop", "digest": "sha256:" + "a" * 64},
            **POSTGRES,
            "autoscaling": {"enabled": True, "maxReplicas": 7},
            "ingress": {"enabled": True, "host": "*.shop.test", "tlsSecretName": "123", "className": "on"},
            "drainSeconds": 300,
            "env": {"NOTE": TEXT, "NO": "007", "PRICE": "$(PORT) $$"},
            "secretName": "true",
            "secrets": {"B4_API_KEY": TEXT},
            "podAnnotations": {"note": TEXT},
            "podLabels": {"team": "no", "app.kubernetes.io/instance": "other"},
            "tolerations": [{"key": "spot", "operator": "Exists"}],
            "extraVolumes": [{"name": "certs", "secret": {"secretName": "certs"}}],
            "extraVolumeMounts": [{"name": "certs", "mountPath": "/certs"}],
        }
        cluster.install("b4-app", "big", "apps", values)
        spec, pod = admitted(cluster, "big")
        env = variables(pod)
        assert spec["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
        assert env["B4_DATABASE_URL"] == {"secretKeyRef": {"name": "database", "key": "B4_DATABASE_URL"}}
        assert env["B4_STORE"] is None  # empty, so the Secret's own cannot take a replica off Postgres
        assert env["B4_ALLOW_OPEN"] is None  # nor open the server
        check, workspace_check = pod["spec"]["initContainers"]
        subprocess.run(workspace_check["command"], cwd=tmp_path, check=True)
        (tmp_path / "workspace").mkdir()
        done = subprocess.run(workspace_check["command"], cwd=tmp_path, capture_output=True, check=False)
        assert done.returncode == 1 and b"lose. Set persistence.sharedClaim" in done.stderr
        assert check["env"] == [{"name": "B4_DATABASE_URL", "valueFrom": env["B4_DATABASE_URL"]}]
        for url in ("", "postgresql:///shop"):
            done = subprocess.run(check["command"], env={"B4_DATABASE_URL": url}, check=False)
            assert (done.returncode == 0) == bool(url)
        assert (env["B4_DRAIN_SECONDS"], pod["spec"]["terminationGracePeriodSeconds"]) == ("300", 315)
        assert (env["NOTE"], env["NO"], env["PRICE"]) == (TEXT, "007", "$$(PORT) $$$$")
        assert pod["metadata"]["annotations"]["note"] == TEXT
        assert [s["secretRef"]["name"] for s in pod["spec"]["containers"][0]["envFrom"]] == [
            "true",
            "big-env",
        ]
        assert base64.b64decode(cluster.get(f"{CORE}/secrets/big-env")["data"]["B4_API_KEY"]).decode() == TEXT
        assert cluster.api.get(f"{CORE}/persistentvolumeclaims/big").status_code == 404
        assert (
            cluster.get(group("autoscaling/v2", "horizontalpodautoscalers/big"))["spec"]["maxReplicas"] == 7
        )
        assert (
            cluster.get(group("policy/v1", "poddisruptionbudgets/big"))["spec"]["selector"]
            == spec["selector"]
        )
        ingress = cluster.get(group("networking.k8s.io/v1", "ingresses/big"))["spec"]
        assert ingress["tls"] == [{"hosts": ["*.shop.test"], "secretName": "123"}]

        cluster.install("b4-app", "big", "apps", {**IMAGE, "secrets": {"B4_API_KEY": "new"}})
        spec, changed = admitted(cluster, "big")
        assert (spec["replicas"], spec["strategy"]) == (1, {"type": "Recreate"})
        before, after = (p["metadata"]["annotations"]["checksum/secrets"] for p in (pod, changed))
        assert before != after

    @pytest.mark.parametrize(
        ("values", "claim"),
        [
            ({"persistence": {"sharedClaim": "123"}}, {"claimName": "123"}),
            ({"persistence": {"allowTemporary": True}}, None),
            ({"env": {"B4_WORKSPACE_DIR": "/files"}}, None),
        ],
    )
    def test_a_workspace_on_postgres(self, cluster, values, claim):
        cluster.install("b4-app", "files", "apps", {**IMAGE, **POSTGRES, **values})
        pod = admitted(cluster, "files")[1]["spec"]
        assert [each["name"] for each in pod["initContainers"]] == ["check-database-url"]
        [data] = [each for each in pod["volumes"] if each["name"] == "data"]
        assert data.get("persistentVolumeClaim") == claim

    @pytest.mark.parametrize(
        ("values", "cause"),
        [
            ({"persistence": {"sharedClaim": "files"}}, "sharedClaim needs Postgres"),
            ({"replicaCount": 2}, "need Postgres"),
            ({"autoscaling": {"enabled": True}}, "need Postgres"),
            ({**POSTGRES, "env": {"B4_STORE": "sqlite"}}, "B4_STORE would override"),
            (
                {**POSTGRES, "autoscaling": {"enabled": True, "minReplicas": 11}},
                "above autoscaling.maxReplicas",
            ),
            ({"env": {"B4_DRAIN_SECONDS": ""}}, "Use drainSeconds"),
            ({"image": {"tag": "1"}}, "image.repository is required"),
            ({"image": {"repository": "shop", "tag": 1.10}}, "/image/tag"),
            (INGRESS, "An Ingress needs a gate"),
            ({**INGRESS, "secretName": "keys"}, "gate=key"),
            ({**INGRESS, "secrets": {"B4_API_KEY": "k"}, "env": {"B4_API_KEY": ""}}, "needs a gate"),
            ({**INGRESS, "env": {"B4_ALLOW_OPEN": "false"}}, "needs a gate"),
            ({"service": {"type": "LoadBalancer"}}, "A LoadBalancer Service needs a gate"),
            ({"replicas": 2}, "'replicas' not allowed"),
        ],
    )
    def test_refused(self, tmp_path, values, cause):
        done = helm(tmp_path, "template", CHARTS / "b4-app", values={**IMAGE, **values})
        assert done.returncode == 1
        assert cause in done.stderr

    @pytest.mark.parametrize(
        "gate",
        [
            {"gate": "app"},
            {"gate": "key"},
            {"secrets": {"B4_API_KEY": "k"}},
            {"env": {"B4_ALLOW_OPEN": "true"}},
        ],
    )
    def test_an_ingress_with_a_gate(self, tmp_path, gate):
        done = helm(tmp_path, "template", CHARTS / "b4-app", values={**IMAGE, **INGRESS, **gate})
        assert "kind: Ingress" in done.stdout, done.stderr
        assert done.stdout.count("B4_ALLOW_OPEN") == 1

    @pytest.mark.parametrize("gate", ["", "app"])
    def test_an_install_with_no_known_gate_says_what_the_pod_needs(self, tmp_path, gate):
        arguments = ("install", "shop", CHARTS / "b4-app", "--dry-run=client")
        done = helm(tmp_path, *arguments, values={**IMAGE, "gate": gate})
        assert done.returncode == 0, done.stderr
        assert ("The chart sees no gate" in done.stdout) == (not gate)
