"""Conformance on a real cluster that has the b4-sandbox-infra chart. B4_TEST_KUBECONFIG names it."""

import asyncio
import os

import pytest

from b4run.sandbox import KubernetesSandbox
from b4run.sandbox.conformance import CHECKS

pytestmark = pytest.mark.skipif(
    not os.environ.get("B4_TEST_KUBECONFIG"), reason="B4_TEST_KUBECONFIG is not set"
)


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_conformance(check):
    provider = KubernetesSandbox(
        image=os.environ.get("B4_TEST_SANDBOX_IMAGE", "debian:13-slim"),
        namespace=os.environ.get("B4_TEST_NAMESPACE", "b4-sandboxes"),
        kubeconfig=os.environ["B4_TEST_KUBECONFIG"],
    )
    asyncio.run(check(provider))
