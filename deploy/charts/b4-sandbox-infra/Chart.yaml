apiVersion: v2
name: b4-sandbox-infra
description: The namespace, permissions, limits and volume reaper for KubernetesSandbox
version: 0.1.0
kubeVersion: ">=1.27.0-0"
