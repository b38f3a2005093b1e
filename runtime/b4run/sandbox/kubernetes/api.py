"""Requests to one namespace of the API server, through the official client."""

import asyncio
import json
import os
import threading
from typing import TYPE_CHECKING, Any

from ...contract.hints import install_command

if TYPE_CHECKING:
    from kubernetes.client import ApiClient

Object = dict[str, Any]

PODS = "/api/v1/namespaces/{namespace}/pods"
CLAIMS = "/api/v1/namespaces/{namespace}/persistentvolumeclaims"
POLICIES = "/apis/networking.k8s.io/v1/namespaces/{namespace}/networkpolicies"
REQUEST_SECONDS = 15


class ClusterError(RuntimeError):
    """`status` is that of the API server's refusal, and None for any other failure."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, namespace: str, kubeconfig: str | None, context: str | None) -> None:
        self.namespace = namespace
        self._kubeconfig = kubeconfig
        self._context = context
        self._client: ApiClient | None = None
        self._loading = threading.Lock()

    def client(self) -> "ApiClient":
        """It blocks: the import takes a second, and a kubeconfig may run a credential plugin."""
        with self._loading:
            if self._client is None:
                self._client = self._load()
            return self._client

    def _load(self) -> "ApiClient":
        try:
            from kubernetes import client
            from kubernetes.config.incluster_config import load_incluster_config
            from kubernetes.config.kube_config import load_kube_config
        except ImportError as error:
            command = install_command("kubernetes>=37,<38")
            raise ClusterError(f"KubernetesSandbox needs the kubernetes package: {command}") from error
        settings = client.Configuration()
        in_cluster = "KUBERNETES_SERVICE_HOST" in os.environ and not (self._kubeconfig or self._context)
        try:
            if in_cluster:
                load_incluster_config(settings)  # type: ignore[no-untyped-call]
            else:
                load_kube_config(self._kubeconfig, self._context, settings, persist_config=False)  # type: ignore[no-untyped-call]
        except Exception as error:
            source = (
                "the Pod's ServiceAccount" if in_cluster else self._kubeconfig or "the default kubeconfig"
            )
            hint = " The b4-app chart needs automountServiceAccountToken=true." if in_cluster else ""
            raise ClusterError(f"Cannot load Kubernetes credentials from {source}: {error}{hint}") from error
        settings.retries = 1  # for a pooled connection that the server has closed
        return client.ApiClient(settings)

    def prepare(self, path: str) -> tuple[str, dict[str, str]]:
        """The URL, and the headers with a fresh token."""
        _, url, headers, _, _ = self.client().param_serialize(
            "GET", path, {"namespace": self.namespace}, auth_settings=["BearerToken"]
        )
        return url, headers

    async def request(self, method: str, path: str, body: Object | None = None) -> Object:
        return await asyncio.to_thread(self._request, method, path, body)

    def _request(self, method: str, path: str, body: Object | None) -> Object:
        client = self.client()
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        try:
            url, headers = self.prepare(path)
            headers |= {"Accept": "application/json", "Content-Type": kind}
            response = client.call_api(method, url, headers, body, _request_timeout=REQUEST_SECONDS)
            data = response.read()  # type: ignore[no-untyped-call]
        except Exception as error:
            host = client.configuration.host
            raise ClusterError(f"Cannot reach the Kubernetes API at {host}: {error}") from error
        if response.status >= 300:
            raise refusal(response.status, data)
        result: Object = json.loads(data)
        return result

    async def get(self, kind: str, name: str) -> Object | None:
        return await self.attempt("GET", f"{kind}/{name}")

    async def attempt(self, method: str, path: str, body: Object | None = None) -> Object | None:
        """None when the object is gone, or another process changed it first."""
        try:
            return await self.request(method, path, body)
        except ClusterError as error:
            if error.status in (404, 409):
                return None
            raise

    async def create(self, kind: str, body: Object) -> Object | None:
        """None when another process came first."""
        try:
            return await self.request("POST", kind, body)
        except ClusterError as error:
            # The quota is checked before the name, so the loser of a race may be told that it is full.
            if error.status == 409 or (over_quota(error) and await self.get(kind, body["metadata"]["name"])):
                return None
            raise

    async def delete(self, kind: str, found: Object) -> None:
        """Deletes that very object, and never a successor of the same name."""
        meta = found["metadata"]
        await self.attempt("DELETE", f"{kind}/{meta['name']}", {"preconditions": {"uid": meta["uid"]}})


def over_quota(error: ClusterError) -> bool:
    return error.status == 403 and "exceeded quota" in str(error)


def refusal(status: int, body: bytes) -> ClusterError:
    try:
        message = json.loads(body)["message"]
    except (ValueError, KeyError, TypeError):  # a proxy's page
        message = body[:500].decode(errors="replace")
    return ClusterError(f"Kubernetes answered {status}: {message}", status)
