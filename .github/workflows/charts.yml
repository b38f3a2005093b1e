# Publishes the Helm charts, with the tag's version, to the owner's container registry.
name: charts

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read
  packages: write

jobs:
  publish:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
      - uses: azure/setup-helm@v4
      - name: Package
        run: |
          helm lint --strict deploy/charts/b4-app --set image.repository=app,image.tag=lint
          helm lint --strict deploy/charts/b4-sandbox-infra
          helm package deploy/charts/* --version "${GITHUB_REF_NAME#v}" --destination "$RUNNER_TEMP/charts"
      - name: Push
        env:
          TOKEN: ${{ github.token }}
        run: |
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          for chart in "$RUNNER_TEMP"/charts/*.tgz; do
            helm push "$chart" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
          done
