# The linters, the drift check and the whole suite. The run's summary shows the coverage.
name: checks

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    # .ci/run installs Debian's packages, and the sandbox and image tests make namespaces and mounts.
    container:
      image: python:3.11-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run
      - run: .venv/bin/coverage report --format=total | sed 's/.*/Line coverage is &%./' >> "$GITHUB_STEP_SUMMARY"
