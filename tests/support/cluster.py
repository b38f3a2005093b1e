"""A real kube-apiserver and etcd on loopback, with RBAC and Pod Security. No Pod starts there."""

import json
import os
import secrets
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.support.programs import program

CHARTS = Path(__file__).parents[2] / "deploy/charts"


def helm(home, *args, values=None):
    """Runs Helm on the kubeconfig and the settings in `home`, and on no others."""
    return subprocess.run(
        [program("helm"), "--kubeconfig", home / "kubeconfig", *args, *(["--values=-"] if values else [])],
        input=json.dumps(values, ensure_ascii=False),
        env={"HOME": str(home), "PATH": os.environ["PATH"]},
        capture_output=True,
        encoding="utf-8",
        check=False,
    )


class Cluster:
    def __init__(self, home, port, token):
        self.home, self.port, self.url = home, port, f"https://127.0.0.1:{port}"
        self.ca = home / "apiserver.crt"
        self.kubeconfig = self._kubeconfig("kubeconfig", token)
        self.api = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cafile=self.ca),
            trust_env=False,
            timeout=30,
        )

    def get(self, path, **params):
        return _json(self.api.get(path, params=params))

    def create(self, path, body, **params):
        return _json(self.api.post(path, json=body, params=params))

    def install(self, chart, release, namespace, values=None):
        """Installs or upgrades one of deploy/charts."""
        args = [
            "upgrade",
            "--install",
            release,
            CHARTS / chart,
            "--namespace",
            namespace,
            "--create-namespace",
        ]
        done = helm(self.home, *args, values=values)
        assert done.returncode == 0, done.stderr

    def sandboxes(self, namespace, **values):
        """Installs b4-sandbox-infra. Returns a kubeconfig with the chart's Role and no other."""
        values["namespace"] = {"name": namespace, **values.get("namespace", {})}
        values["orchestrator"] = {"subjects": [{"name": namespace, "namespace": "default"}]}
        self.install("b4-sandbox-infra", namespace, "default", values)
        self.account(namespace, "default")  # Pods need it, and no controller runs to make it
        return self.kubeconfig_of("default", namespace)

    def account(self, namespace, name):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts"
        if self.api.get(f"{path}/{name}").is_error:
            self.create(path, {"metadata": {"name": name}})
        return f"{path}/{name}"

    def token(self, namespace, name):
        """The token of a service account, which is made if there is none."""
        return self.create(f"{self.account(namespace, name)}/token", {"spec": {}})["status"]["token"]

    def kubeconfig_of(self, namespace, name):
        return self._kubeconfig(f"kubeconfig.{namespace}.{name}", self.token(namespace, name))

    def _kubeconfig(self, name, token):
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [
                {"name": "test", "cluster": {"server": self.url, "certificate-authority": str(self.ca)}}
            ],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path = self.home / name
        path.touch(0o600)
        path.write_text(json.dumps(config))
        return path


@contextmanager
def running(home):
    """A Cluster that keeps its files in `home`."""
    store, peer, port = _ports(3)
    store, peer, token = f"http://127.0.0.1:{store}", f"http://127.0.0.1:{peer}", secrets.token_hex()
    (home / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    key = ec.generate_private_key(ec.SECP256R1())
    (home / "key").write_bytes(
        key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    )
    etcd = [
        program("etcd"),
        "--data-dir=etcd",
        "--unsafe-no-fsync",
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
    ]
    apiserver = [
        program("kube-apiserver"),
        f"--etcd-servers={store}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--cert-dir={home}",
        "--token-auth-file=tokens",
        "--authorization-mode=RBAC",
        "--service-account-key-file=key",
        "--service-account-signing-key-file=key",
        f"--service-account-issuer=https://127.0.0.1:{port}",
        "--service-cluster-ip-range=10.0.0.0/24",
        # It adds a finalizer to volume claims that only a controller removes.
        "--disable-admission-plugins=StorageObjectInUseProtection",
    ]
    with ExitStack() as stack:
        log = stack.enter_context((home / "log").open("w"))
        processes = []
        for command in (etcd, apiserver):
            process = subprocess.Popen(command, cwd=home, env={}, stdout=log, stderr=log)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)

        def wait(ready):
            deadline = time.monotonic() + 120
            while not ready():
                alive = all(process.poll() is None for process in processes)
                assert alive and time.monotonic() < deadline, (home / "log").read_text()[-4000:]
                time.sleep(0.1)

        wait(lambda: _listens(port) and (home / "apiserver.key").exists())
        cluster = Cluster(home, port, token)
        stack.callback(cluster.api.close)
        wait(lambda: all(cluster.api.get(p).is_success for p in ("/readyz", "/api/v1/namespaces/default")))
        yield cluster


def _json(response):
    assert response.is_success, response.text
    return response.json()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]
