"""The part of the Docker Engine API that the provider uses, on a socket of its own.

Commands really run, under bubblewrap, with a folder as the volume. Stopping a container only closes their
connections. Users, capabilities and limits are recorded and not applied.
"""

import json
import re
import secrets
import select
import shutil
import socket
import struct
import subprocess
import threading
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support.programs import program

INFO = {"OSType": "linux", "ServerVersion": "28.0.0"} | dict.fromkeys(
    ["MemoryLimit", "SwapLimit", "CpuCfsQuota", "PidsLimit"], True
)


class Refused(Exception):
    pass


class StandIn(ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, folder):
        super().__init__(f"{folder}/engine.sock", Handler)
        self.host = f"unix://{folder}/engine.sock"
        self.volumes = Path(folder, "volumes")
        self.volumes.mkdir()
        self.bwrap, self.lock = program("bwrap"), threading.Lock()
        self.images, self.info = {"tools:1": "sha256:1"}, dict(INFO)
        self.containers, self.execs, self.created = {}, {}, []
        self.attached = defaultdict(list)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def container(self, key):
        for each in self.containers.values():
            if key in (each["Id"], each["Name"]):
                return each
        raise Refused(404, f"No such container: {key}")

    def stop(self, container):
        container["State"] = {"Running": False, "Status": "exited"}
        while self.attached[container["Id"]]:
            with suppress(OSError):
                self.attached[container["Id"]].pop().shutdown(socket.SHUT_RDWR)

    def answer(self, method, path, query, body):
        match method, *path.split("/"):
            case "GET", "version":
                return {"ApiVersion": "1.48"}
            case "GET", "info":
                return self.info
            case "GET", "images", image, "json":
                if image not in self.images:
                    raise Refused(404, f"No such image: {image}")
                return {"Id": self.images[image]}
            case "POST", "images", "create":
                if query["fromImage"] != "remote":
                    return {"errorDetail": {"message": "manifest unknown"}}
                self.images[f"remote:{query['tag']}"] = "sha256:remote"
                return {"status": "Downloaded"}
            case "POST", "volumes", "create":
                (self.volumes / body["Name"]).mkdir(exist_ok=True)
                return body
            case _, "volumes", name:
                if not (self.volumes / name).exists():
                    raise Refused(404, "no such volume")
                if method == "GET":
                    return {"Name": name}
                if any(_volume(each) == name for each in self.containers.values()):
                    raise Refused(409, "volume is in use")
                return shutil.rmtree(self.volumes / name)
            case "POST", "containers", "create":
                return self.create(query.get("name"), body)
            case "GET", "containers", "json":
                key, value = json.loads(query["filters"])["label"][0].split("=")
                return [c for c in self.containers.values() if c["Config"]["Labels"].get(key) == value]
            case "GET", "containers", key, "json":
                return self.container(key)
            case "POST", "containers", key, "start":
                network = self.container(key)["Config"]["HostConfig"]["NetworkMode"]
                if network not in ("none", "bridge"):
                    raise Refused(404, f"network {network} not found")
                return self.container(key).update(State={"Running": True, "Status": "running"})
            case "POST", "containers", key, "wait":
                return {"StatusCode": int(self.container(key)["Config"]["Image"] == "sha256:bare")}
            case "DELETE", "containers", key:
                return self.stop(self.containers.pop(self.container(key)["Id"]))
            case "POST", "containers", key, "exec":
                if not self.container(key)["State"]["Running"]:
                    raise Refused(409, f"container {key} is not running")
                exec_id = secrets.token_hex(32)
                self.execs[exec_id] = {**body, "Container": key, "Running": True, "ExitCode": None}
                return {"Id": exec_id}
            case "GET", "exec", exec_id, "json":
                return self.execs[exec_id]
        raise Refused(500, f"the stand-in has no {method} {path}")

    def create(self, name, body):
        if name and any(each["Name"] == name for each in self.containers.values()):
            raise Refused(409, f'Conflict. The container name "/{name}" is already in use')
        key, state = secrets.token_hex(32), {"Running": False, "Status": "created"}
        self.containers[key] = {"Id": key, "Name": name, "Config": body, "State": state}
        self.created.append(body)
        return {"Id": key}

    def spawn(self, execution, connection):
        container = self.container(execution["Container"])
        self.attached[container["Id"]].append(connection)
        config = container["Config"]
        system = [
            word for path in ("/usr", "/bin", "/lib", "/lib64") for word in ("--ro-bind-try", path, path)
        ]
        return subprocess.Popen(
            [
                *(self.bwrap, *system, "--ro-bind", "/proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
                *("--bind", self.volumes / _volume(container), "/workspace", "--remount-ro", "/"),
                *(["--unshare-net"] if config["HostConfig"]["NetworkMode"] == "none" else []),
                *("--chdir", config["WorkingDir"], "--new-session"),
                *execution["Cmd"],
            ],
            env={"PATH": "/usr/bin:/bin", **dict(each.split("=", 1) for each in config["Env"])},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
        )


def _volume(container):
    return container["Config"]["HostConfig"]["Mounts"][0]["Source"]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        url = urlsplit(self.path)
        path = re.sub(r"^/(v[\d.]+/)?", "", unquote(url.path))
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
        if started := re.fullmatch(r"exec/(\w+)/start", path):
            return self.attach(self.server.execs[started[1]])
        try:
            with self.server.lock:
                answer = self.server.answer(self.command, path, dict(parse_qsl(url.query)), body)
                status, content = (204, b"") if answer is None else (200, json.dumps(answer).encode())
        except Refused as refusal:
            status, content = refusal.args[0], json.dumps({"message": refusal.args[1]}).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_DELETE = do_GET

    def attach(self, execution):
        self.close_connection = True
        process = self.server.spawn(execution, self.connection)
        self.wfile.write(b"HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n")
        threading.Thread(target=self.feed, args=[process.stdin], daemon=True).start()
        streams = {process.stdout: 1, process.stderr: 2}
        with process.stdout, process.stderr, suppress(OSError):
            while streams:
                exited = process.poll() is not None
                ready = select.select(list(streams), [], [], 0.05)[0]
                if exited and not ready:
                    break
                for pipe in ready:
                    if data := pipe.read(32768):
                        frame = struct.pack(">BxxxL", streams[pipe], len(data)) + data
                        self.wfile.write(frame[:3])  # a frame need not arrive whole
                        self.wfile.write(frame[3:])
                    else:
                        del streams[pipe]
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)
        execution.update(ExitCode=process.wait(), Running=False)

    def feed(self, stdin):
        with stdin, suppress(OSError):
            while data := self.connection.recv(65536):
                stdin.write(data)
