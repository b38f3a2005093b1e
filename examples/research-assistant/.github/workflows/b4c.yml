name: b4c

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  drift:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install b4c
        env:
          # What pip should install, such as a git URL with a commit. Output depends on b4c's version.
          B4C_SOURCE: ${{ vars.B4C_SOURCE }}
        run: python -m pip install "${B4C_SOURCE:?Set the repository variable B4C_SOURCE}"
      - name: Install the app's dependencies, as its bundles list them
        run: |
          b4c build --out "$RUNNER_TEMP/bundles"
          for file in "$RUNNER_TEMP"/bundles/*/requirements.txt; do
            python -m pip install -r "$file"
          done
      - run: b4c check --types
      - run: b4c typegen --check
      - name: Check the committed bundles, if `b4c build --out deploy` wrote any
        if: hashFiles('deploy/**') != ''
        run: b4c build --check --out deploy
      # Every model is scripted in these, so they need no key.
      - run: b4c verify
      - run: b4c test
      - run: b4c eval

  # Fails if a pull request breaks callers or widens what the app can do. Its summary says how.
  diff:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2 # the pull request's merge commit, whose first parent is the base
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install b4c
        env:
          B4C_SOURCE: ${{ vars.B4C_SOURCE }}
        run: python -m pip install "${B4C_SOURCE:?Set the repository variable B4C_SOURCE}"
      - run: b4c diff HEAD^1
