# The tests that need a container engine or a cluster. Everything else is in .ci/run.
name: engines

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  docker:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make .venv/.ready
      - run: .venv/bin/pytest tests/sandbox/test_docker_engine.py
        env:
          B4_TEST_DOCKER_HOST: unix:///var/run/docker.sock

  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4
      - uses: helm/kind-action@v1
        with:
          cluster_name: b4
      - run: make .venv/.ready
      - name: Install the charts, with the example app
        run: |
          .venv/bin/b4c build --cwd fixtures/apps/demo
          docker build --tag b4-demo:test fixtures/apps/demo/.b4/build/server
          kind load docker-image b4-demo:test --name b4
          helm install sandboxes deploy/charts/b4-sandbox-infra --wait
          helm install b4-app deploy/charts/b4-app --wait --set image.repository=b4-demo,image.tag=test
      - name: Make a kubeconfig with only the rights that the chart grants
        run: |
          token=$(kubectl create token b4-app --duration 1h)
          echo "::add-mask::$token"
          kind get kubeconfig --name b4 > "$RUNNER_TEMP/kubeconfig"
          export KUBECONFIG="$RUNNER_TEMP/kubeconfig"
          kubectl config set-credentials app --token "$token"
          kubectl config set-context --current --user app
      - run: .venv/bin/pytest tests/sandbox/test_kubernetes_cluster.py
        env:
          B4_TEST_KUBECONFIG: ${{ runner.temp }}/kubeconfig
