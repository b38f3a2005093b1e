"""A stand-in node behind the real API server. It reports Pods as running, and serves exec with bubblewrap.

It pulls no image and enforces no limit or NetworkPolicy.
"""

import json
import os
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from urllib.parse import parse_qs, urlsplit

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.support.programs import program

RUNNING = {"running": {}}


class Kubelet:
    def __init__(self, cluster, namespace, home):
        self.cluster, self.node, self.home = cluster, namespace, home
        self.base = f"/api/v1/namespaces/{namespace}"
        self.state = RUNNING  # what new containers report
        self.processes = {}

    def patch_status(self, path, status):
        headers = {"Content-Type": "application/merge-patch+json"}
        self.cluster.api.patch(f"{path}/status", json={"status": status}, headers=headers)

    def sync(self):
        for pod in self.cluster.get(f"{self.base}/pods")["items"]:
            meta = pod["metadata"]
            path = f"{self.base}/pods/{meta['name']}"
            if "deletionTimestamp" in meta:
                for process in self.processes.pop(meta["name"], []):
                    process.stdin.close()
                now = {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}}
                self.cluster.api.request("DELETE", path, json=now)
            elif "nodeName" not in pod["spec"]:
                binding = {"metadata": {"name": meta["name"]}, "target": {"name": self.node}}
                self.cluster.api.post(f"{path}/binding", json=binding)
                phase = "Running" if self.state == RUNNING else "Pending"
                containers = [{"name": "sandbox", "state": self.state}]
                self.patch_status(path, {"phase": phase, "containerStatuses": containers})

    def exec(self, socket):
        url = urlsplit(socket.request.path)
        name, argv = url.path.split("/")[3], parse_qs(url.query, keep_blank_values=True)["command"]
        container = self.cluster.get(f"{self.base}/pods/{name}")["spec"]["containers"][0]
        volume = self.home / self.cluster.get(f"{self.base}/persistentvolumeclaims/{name}")["metadata"]["uid"]
        volume.mkdir(exist_ok=True)
        env = {each["name"]: each.get("value", "").replace("$$", "$") for each in container["env"]}
        box = [program("bwrap"), "--unshare-net", "--dev", "/dev", "--bind", volume, "/workspace"]
        for folder in ("/usr", "/bin", "/lib", "/lib64"):
            box += ["--ro-bind-try", folder, folder]
        box += ["--chdir", container["workingDir"], *argv]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(box, env={"PATH": "/usr/bin:/bin", **env}, bufsize=0, **pipes) as process:
            self.processes.setdefault(name, []).append(process)
            socket.send(b"\1")  # a real node opens with an empty message
            threading.Thread(target=_feed, args=(socket, process.stdin), daemon=True).start()
            errors = threading.Thread(target=_drain, args=(socket, b"\2", process.stderr))
            errors.start()
            _drain(socket, b"\1", process.stdout)
            errors.join()
            code = process.wait()
        failure = {"status": "Failure", "details": {"causes": [{"reason": "ExitCode", "message": str(code)}]}}
        with suppress(ConnectionClosed):
            socket.send(b"\3" + json.dumps(failure if code else {"status": "Success"}).encode())


def _feed(socket, pipe):
    with suppress(ConnectionClosed, OSError, ValueError), pipe:
        for message in socket:
            assert message[0] == 0
            pipe.write(message[1:])


def _drain(socket, channel, pipe):
    while chunk := os.read(pipe.fileno(), 32768):
        with suppress(ConnectionClosed):
            socket.send(channel + chunk)


@contextmanager
def kubelet(cluster, namespace, home):
    node, done = Kubelet(cluster, namespace, home), threading.Event()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cluster.ca, cluster.home / "apiserver.key")

    def watch():
        while not done.wait(0.03):
            node.sync()

    with serve(node.exec, "127.0.0.1", 0, ssl=tls, subprotocols=["v4.channel.k8s.io"]) as server:
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.socket.getsockname()[1]}},
        }
        cluster.create("/api/v1/nodes", {"metadata": {"name": namespace}, "status": status})
        threading.Thread(target=server.serve_forever, daemon=True).start()
        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield node
        finally:
            done.set()
            watcher.join()
