"""Deletes the volume claims of sandboxes that have had no Pod for a long time.

Arguments: the namespace, the hours to keep an idle claim, and the folder of a service account.
It uses the standard library alone, so that it runs in a stock Python image.
"""

import json
import os
import ssl
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from http import HTTPStatus
from http.client import HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

SANDBOXES = "app.kubernetes.io/managed-by=b4"
IDLE_SINCE = "b4.run/unreferenced-since"


class Api:
    def __init__(self, namespace: str, account: Path) -> None:
        self.root = f"/api/v1/namespaces/{namespace}"
        self.token = (account / "token").read_text().strip()
        self.connection = HTTPSConnection(
            os.environ["KUBERNETES_SERVICE_HOST"],
            int(os.environ["KUBERNETES_SERVICE_PORT"]),
            context=ssl.create_default_context(cafile=account / "ca.crt"),
            timeout=60,
        )

    def call(self, method: str, path: str, body: object = None) -> Any:
        """The answer, or None for a write to an object that has changed or gone since it was read."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        self.connection.request(method, f"{self.root}/{path}", json.dumps(body) if body else None, headers)
        response = self.connection.getresponse()
        text = response.read().decode()
        if method != "GET" and response.status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
            return None
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            raise HTTPException(f"{method} {path}: {response.status} {text}")
        return json.loads(text)

    def items(self, resource: str, selector: str = "") -> Iterator[Any]:
        query = {"labelSelector": selector, "limit": "200"}
        while True:
            page = self.call("GET", f"{resource}?{urlencode(query)}")
            yield from page["items"]
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return


def idle_hours(mark: str | None) -> float | None:
    try:
        return (datetime.now(UTC) - datetime.fromisoformat(mark or "")).total_seconds() / 3600
    except (ValueError, TypeError):  # not a time, or one with no zone
        return None


def reap(api: Api, claim: Any, *, mounted: bool, keep_hours: float) -> None:
    name, mark = claim["name"], claim.get("annotations", {}).get(IDLE_SINCE)
    path = f"persistentvolumeclaims/{name}"
    # An app that takes the sandbox up again changes the claim, and so voids these writes.
    unchanged = {"uid": claim["uid"], "resourceVersion": claim["resourceVersion"]}

    def set_mark(value: str | None) -> None:
        api.call("PATCH", path, {"metadata": {**unchanged, "annotations": {IDLE_SINCE: value}}})

    if mounted:
        if mark is not None:
            set_mark(None)
    elif (hours := idle_hours(mark)) is None:
        set_mark(datetime.now(UTC).isoformat(timespec="seconds"))
    elif hours > keep_hours and api.call("DELETE", path, {"preconditions": unchanged}):
        sys.stdout.write(f"deleted {name}, idle since {mark}\n")


def main(namespace: str, keep_hours: str, account: str) -> int:
    api = Api(namespace, Path(account))
    # Claims first, so that a Pod made between the two lists is seen.
    claims = [claim["metadata"] for claim in api.items("persistentvolumeclaims", SANDBOXES)]
    mounted = {
        volume["persistentVolumeClaim"]["claimName"]
        for pod in api.items("pods")
        for volume in pod["spec"].get("volumes", [])
        if "persistentVolumeClaim" in volume
    }
    status = 0
    for claim in claims:
        try:
            reap(api, claim, mounted=claim["name"] in mounted, keep_hours=float(keep_hours))
        except HTTPException as error:  # one refused claim must not keep the rest forever
            sys.stderr.write(f"{error}\n")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
